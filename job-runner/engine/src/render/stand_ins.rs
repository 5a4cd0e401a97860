//! Renders that are never applied, and only tell what is secret.

use std::cell::Cell;

use helm_job_api::json::Json;
use job_runner_core::{
    Result,
    formats::{
        chart::{Chart, Files, own_path},
        manifest::Document,
    },
    plan::stand_ins::{StandIn, without_checks},
    redact,
};
use serde_json::Value;

use super::{Assumptions, Chain, Inputs, LiveRender, Values};
use crate::{
    cluster::{Reader, proxy::Proxy},
    input::Declaration,
    os::Progress,
};

/// Of a value that may be a password, where nothing tells which are.
const SHORTEST_PASSWORD: usize = 6;

/// What a real render was made from.
pub struct Original<'a> {
    pub files: Files,
    pub values: &'a Values,
    pub set_args: &'a [String],
    pub looks_up: bool,
    pub is_upgrade: bool,
    pub has_unfinished_revision: bool,
}

pub struct StandInRender {
    /// After the post-renderers, with hooks and CRDs.
    pub documents: Vec<Document>,
    pub kind: StandIn,
    pub has_asked_for_secret: bool,
}

impl Original<'_> {
    /// Whether any value or `--set` would get a stand-in.
    pub fn has_secret_values(&self) -> bool {
        let Values { merged, secret } = self.values;
        StandIn::Opaque.for_values(merged, secret) != *merged
            || self.set_args.iter().any(|arg| redact::text(arg) != *arg)
    }
}

impl Inputs<'_> {
    /// The same declaration, without what would refuse a stand-in.
    fn lenient_declaration(&self) -> Declaration {
        let mut declared = self.declared.clone();
        declared.chart.spec.skip_schema_validation = true;
        let locks = declared.chart.spec.post_renderers.iter_mut().filter_map(|step| step.image_lock.as_mut());
        locks.for_each(|lock| lock.strict = Some(false));
        declared
    }

    async fn render_with(
        &self,
        kind: StandIn,
        original: &Original<'_>,
        cluster: &Reader,
    ) -> Result<Option<StandInRender>> {
        let mut declared = self.lenient_declaration();
        declared.flags.set_args = original.set_args.iter().map(|arg| redact::text(arg)).collect();
        let mut workspace = self.workspace.for_run(Progress::silent());
        let has_asked = Cell::new(false);
        let replace = |answer: &mut Value| {
            has_asked.set(true);
            kind.for_secrets(answer);
        };
        let proxy =
            original.looks_up.then(|| Proxy::for_reading(cluster, workspace.helm.connection(), &replace));
        let proxy = proxy.transpose()?;
        if let Some(proxy) = &proxy {
            workspace.helm = workspace.helm.connected_by(&proxy.connection);
        }
        let serve = async {
            let Some(proxy) = &proxy else { return std::future::pending().await };
            proxy.serve(async |_| Ok(())).await
        };
        let render = async {
            let chart = Chart::from_files(&without_checks(original.files.clone()))?;
            let merged = kind.for_values(&original.values.merged, &original.values.secret);
            let chain = Chain::load(&declared, &workspace).await?;
            let inputs =
                Inputs::of(&workspace, &declared, chart, Values { merged, secret: Json::default() }, chain)?;
            let mut render = LiveRender::new(inputs, cluster, original.is_upgrade).await?;
            render.pin_hook_images().await?;
            render.preview(original.has_unfinished_revision).await
        };
        let rendered = tokio::select! {
            rendered = Box::pin(render) => rendered?,
            never = Box::pin(serve) => never,
        };
        let has_asked_for_secret = has_asked.get();
        Ok((!rendered.is_partial).then(|| StandInRender {
            documents: rendered.all(),
            kind,
            has_asked_for_secret,
        }))
    }

    /// Renders through this release's post-renderers. `None` if the chart takes no stand-ins.
    pub async fn render_with_stand_ins(
        &self,
        original: &Original<'_>,
        cluster: &Reader,
    ) -> Option<StandInRender> {
        for kind in [StandIn::Opaque, StandIn::Alike] {
            if let Ok(Some(render)) = self.render_with(kind, original, cluster).await {
                return Some(render);
            }
        }
        None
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
