//! Renders that are never applied, and only tell what is secret.

use helm_job_api::json::Json;
use job_runner_core::{
    Result,
    formats::{
        chart::{Chart, Files, own_path},
        manifest::{Document, each},
    },
    plan::stand_ins::{StandIn, may_read_secret, without_checks},
    redact,
};
use serde_json::{Value, json};

use super::{Assumptions, Chain, Inputs, LiveRender, Rendered, Values};
use crate::{
    cluster::{Reader, proxy::Proxy},
    input::Declaration,
    os::Progress,
};

const RECORD_TYPE: &str = "helm.sh/release.v1";
/// Of a value that may be a password, where nothing tells which are.
const SHORTEST_PASSWORD: usize = 6;

/// How helm is asked to render.
#[derive(Clone, Copy)]
pub struct Situation {
    pub is_upgrade: bool,
    pub has_unfinished_revision: bool,
}

/// What a real render was made from.
pub struct Original<'a> {
    pub files: Files,
    pub values: &'a Values,
    pub set_args: &'a [String],
    pub situation: Situation,
}

pub struct StandInRender {
    /// After the post-renderers, with hooks and CRDs.
    pub documents: Vec<Document>,
    pub kind: StandIn,
}

/// Whether any value or `--set` would get a stand-in.
pub fn has_secrets(Values { merged, secret }: &Values, set_args: &[String]) -> bool {
    StandIn::Opaque.for_values(merged, secret) != *merged
        || set_args.iter().any(|arg| redact::text(arg) != *arg)
}

impl Inputs<'_> {
    /// Values may hold a call too, for `tpl`.
    pub fn may_read_secret(&self) -> bool {
        self.may_have_line(may_read_secret)
    }

    /// The same declaration, without what would refuse a stand-in.
    fn lenient_declaration(&self) -> Declaration {
        let mut declared = self.declared.clone();
        declared.chart.spec.skip_schema_validation = true;
        let locks = declared.chart.spec.post_renderers.iter_mut().filter_map(|step| step.image_lock.as_mut());
        locks.for_each(|lock| lock.strict = Some(false));
        declared
    }

    /// `edit` is given all that `lookup` finds.
    async fn render_through(
        &self,
        original: Original<'_>,
        edit: &dyn Fn(&mut Value),
        cluster: &Reader,
    ) -> Result<Rendered> {
        let mut declared = self.lenient_declaration();
        declared.flags.set_args = original.set_args.into();
        let mut workspace = self.workspace.for_run(Progress::silent());
        let proxy = Proxy::for_reading(cluster, workspace.helm.connection(), edit)?;
        workspace.helm = workspace.helm.connected_by(&proxy.connection);
        let render = async {
            let chart = Chart::from_files(&without_checks(original.files))?;
            let values = Values { merged: original.values.merged.clone(), secret: Json::default() };
            let inputs =
                Inputs::of(&workspace, &declared, chart, values, Chain::load(&declared, &workspace).await?)?;
            let mut render = LiveRender::new(inputs, cluster, original.situation.is_upgrade).await?;
            render.pin_hook_images().await?;
            render.preview(original.situation.has_unfinished_revision).await
        };
        tokio::select! {
            rendered = Box::pin(render) => rendered,
            never = Box::pin(proxy.serve(async |_| Ok(()))) => never,
        }
    }

    /// Renders through this release's post-renderers. `None` if the chart takes no stand-ins.
    pub async fn render_with_stand_ins(
        &self,
        original: &Original<'_>,
        cluster: &Reader,
    ) -> Option<StandInRender> {
        let set_args = &Vec::from_iter(original.set_args.iter().map(|arg| redact::text(arg)));
        let release = self.declared.release();
        for kind in [StandIn::Opaque, StandIn::Alike] {
            let merged = kind.for_values(&original.values.merged, &original.values.secret);
            let values = &Values { merged, secret: Json::default() };
            let replaced = Original { files: original.files.clone(), values, set_args, ..*original };
            let rendered =
                self.render_through(replaced, &|found| kind.for_lookup(found, &release), cluster).await;
            if let Some(rendered) = rendered.ok().filter(|rendered| !rendered.is_partial) {
                return Some(StandInRender { documents: rendered.all(), kind });
            }
        }
        None
    }

    /// Registers the Secrets that the chart looks up, which a failure may quote.
    pub async fn learn_looked_up(&self, situation: Situation, cluster: &Reader) {
        let register = |found: &mut Value| {
            let is_list = found["kind"] == "SecretList";
            for secret in each(&found["items"]).filter(|it| is_list && it["type"] != RECORD_TYPE) {
                redact::register_if_secret(&json!({"kind": "Secret", "data": secret["data"]}));
            }
            redact::register_if_secret(found);
        };
        if self.may_read_secret() {
            let (files, set_args) = (self.chart.files().clone(), &self.declared.flags.set_args);
            let original = Original { files, values: &self.values, set_args, situation };
            let _ = self.render_through(original, &register, cluster).await;
        }
    }

    /// Registers the Secrets of a chart that cannot be rendered yet, from their templates alone. If those fail too, any
    /// value may be in one.
    pub async fn learn_secrets_ahead(&self) {
        let is_manifest = |path: &str| {
            own_path(path).starts_with("templates/")
                && !path.rsplit('/').next().unwrap_or(path).starts_with('_')
        };
        let has_secret = |content: &[u8]| {
            String::from_utf8_lossy(content)
                .lines()
                .any(|line| line.contains("kind") && line.contains("Secret"))
        };
        let mut files = self.chart.files().clone();
        files.retain(|path, content| !is_manifest(path) || has_secret(content));
        if !files.keys().any(|path| is_manifest(path)) {
            return;
        }
        let (declared, workspace) = (self.lenient_declaration(), self.workspace.for_run(Progress::silent()));
        let render = async {
            let (chart, chain) =
                (Chart::from_files(&without_checks(files))?, Chain::load(&declared, &workspace).await?);
            let values = Values { merged: self.values.merged.clone(), secret: Json::default() };
            Inputs::of(&workspace, &declared, chart, values, chain)?.template(&Assumptions::default()).await
        };
        if render.await.is_err() {
            let texts = self.values.merged.node().leaves().filter_map(|leaf| leaf.as_str().map(String::from));
            texts.filter(|text| text.len() >= SHORTEST_PASSWORD).for_each(redact::register);
        }
    }
}
