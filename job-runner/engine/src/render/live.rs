//! A release as helm renders it for a cluster, with all that helm will do in plain sight.
//!
//! What helm hands to a post-renderer is not enough for that: Helm 3 leaves hooks out, and Helm 4 unwraps
//! Lists and changes how a document's last block ends. So a chart may be rendered once more, without a post-renderer.

use std::collections::{HashMap, HashSet};

use helm_job_api::Reason;
use job_runner_core::{
    Failure, Result,
    formats::manifest::{Document, apis_of},
};
use tokio::sync::OnceCell;

use super::{Assumptions, Inputs, Processed};
use crate::cluster::Reader;

/// Ends the renders of a chart that names a new CRD each time.
const MOST_RENDERS_AHEAD: usize = 5;

pub struct LiveRender<'a> {
    pub inputs: Inputs<'a>,
    cluster: &'a Reader,
    is_upgrade: bool,
    crd_folder: Vec<Document>,
    hook_images_pinned: usize,
    /// Those that Helm 3 has been kept from rendering.
    skipped_hooks: Vec<Document>,
    hooks_again: OnceCell<Vec<Document>>,
    objects_again: OnceCell<Vec<Document>>,
}

/// After the post-renderers.
#[derive(Clone, Default)]
pub struct Rendered {
    pub objects: Vec<Document>,
    pub hooks: Vec<Document>,
    /// From crds/ folders.
    pub definitions: Vec<Document>,
    pub images_pinned: usize,
    /// As [`Processed::effect`].
    pub effect: Option<String>,
    /// Helm's own render must wait until the CRDs are served; this is how it should come out.
    pub is_ahead: bool,
    /// How many APIs a render ahead took the chart's CRDs to bring.
    assumed_apis: usize,
    /// The chart calls `lookup`, which had no cluster to ask.
    pub lacks_lookups: bool,
    /// For that, its templates failed. Only the CRDs that were known before are here.
    pub is_partial: bool,
}

impl Rendered {
    /// Takes documents for a render that no post-renderer has seen.
    pub fn of(mut documents: Vec<Document>) -> Self {
        let hooks = documents.extract_if(.., |document| document.is_hook()).collect();
        Self { objects: documents, hooks, ..Self::default() }
    }

    /// What the revision's record holds.
    pub fn stored(&self) -> impl Iterator<Item = &Document> {
        self.objects.iter().chain(&self.hooks)
    }

    pub fn all(&self) -> Vec<Document> {
        self.stored().chain(&self.definitions).cloned().collect()
    }
}

impl<'a> LiveRender<'a> {
    pub async fn new(inputs: Inputs<'a>, cluster: &'a Reader, is_upgrade: bool) -> Result<Self> {
        let kube_version =
            if inputs.chart.has_conditional_crds() { Some(cluster.version().await?) } else { None };
        let crd_folder = inputs.crd_folder_objects(kube_version).await?;
        Ok(Self {
            inputs,
            cluster,
            is_upgrade,
            crd_folder,
            hook_images_pinned: 0,
            skipped_hooks: Vec::new(),
            hooks_again: OnceCell::new(),
            objects_again: OnceCell::new(),
        })
    }

    /// Call it before helm renders, and again if what `lookup` finds may have changed.
    pub async fn pin_hook_images(&mut self) -> Result<()> {
        if self.inputs.needs_hook_pins().await? {
            let assumptions = self.assumptions(&[]).await?;
            self.hook_images_pinned += self.inputs.pin_hooks(&assumptions).await?;
        }
        Ok(())
    }

    /// Forgets the renders that were kept for comparing, as the cluster or the chart has changed.
    pub fn forget_renders(&mut self) {
        self.hooks_again.take();
        self.objects_again.take();
    }

    pub fn crd_folder(&self) -> &[Document] {
        &self.crd_folder
    }

    /// The APIs that the CRDs in crds/ and among `documents` bring.
    fn apis(&self, documents: &[Document]) -> Vec<String> {
        let crds = self.crd_folder.iter().chain(documents).filter(|document| document.is_crd());
        crds.flat_map(|crd| apis_of(&crd.read())).collect()
    }

    /// The cluster as it will be once those CRDs are applied.
    async fn assumptions(&self, documents: &[Document]) -> Result<Assumptions> {
        let mut assumptions = Assumptions::of(self.cluster, self.is_upgrade).await?;
        assumptions.apis.extend(self.apis(documents));
        Ok(assumptions)
    }

    /// Whether those CRDs bring an API that templates could be waiting for.
    async fn may_render_more(&self, documents: &[Document]) -> Result<bool> {
        let wanted = self.apis(documents);
        if wanted.is_empty() || !self.inputs.chart.has_action_with("APIVersions") {
            return Ok(false);
        }
        let served = self.cluster.served_apis().await?;
        Ok(wanted.iter().any(|api| !served.contains(api)))
    }

    fn assemble(&self, processed: Processed, hooks: Vec<Document>) -> Rendered {
        Rendered {
            objects: processed.documents,
            hooks: hooks.into_iter().chain(self.skipped_hooks.iter().cloned()).collect(),
            definitions: self.crd_folder.clone(),
            images_pinned: processed.images_pinned + self.hook_images_pinned,
            effect: processed.effect,
            ..Rendered::default()
        }
    }

    /// Whether a `lookup` would be refused, as the namespace is yet to be made. Values may hold one, for `tpl`.
    fn cannot_look_up(&self) -> bool {
        self.cluster.has_absent_namespace() && self.inputs.may_have_line(|line| line.contains("lookup"))
    }

    /// The release as it will render once the CRDs in crds/ and among `seen` are served.
    async fn render_ahead(&self, seen: Vec<Document>) -> Result<Rendered> {
        let assumed_apis = self.apis(&seen).len();
        let cannot_look_up = self.cannot_look_up();
        let looks_up = cannot_look_up || self.inputs.chart.has_action_with("lookup");
        let assumptions = self.assumptions(&seen).await?;
        let looked_up = match looks_up && !cannot_look_up && !self.may_render_more(&seen).await? {
            true => self.inputs.template_with_lookups(&assumptions).await.ok(),
            false => None,
        };
        let lacks_lookups = looks_up && looked_up.is_none();
        let output = match looked_up {
            Some(documents) => Ok(documents),
            None => self.inputs.template(&assumptions).await,
        };
        let mut is_partial = false;
        let mut processed = match output {
            Ok(documents) => self.inputs.post_render_template(documents).await?,
            // This run only plans, so no other render follows.
            Err(failure) if failure.reason == Reason::RenderFailed && cannot_look_up => {
                let hint = "fix the chart or its values; if it needs `lookup` to find something, create the \
                            release's namespace and run `job-runner reconcile`";
                return Err(Failure { hint: hint.into(), ..failure });
            }
            // Without `lookup` this proves nothing; the real render follows, and is judged too.
            Err(failure) if failure.reason == Reason::RenderFailed && looks_up => {
                is_partial = true;
                Processed { documents: Vec::new(), images_pinned: 0, effect: None }
            }
            Err(failure) => return Err(failure),
        };
        // A CRD that is rendered only while its API is missing.
        let rendered: HashSet<_> = processed.documents.iter().map(|document| document.id("")).collect();
        let passing =
            seen.into_iter().filter(|document| document.is_crd() && !rendered.contains(&document.id("")));
        processed.documents.extend(passing);
        let hooks = processed.documents.extract_if(.., |document| document.is_hook()).collect();
        Ok(Rendered {
            is_ahead: true,
            assumed_apis,
            lacks_lookups,
            is_partial,
            ..self.assemble(processed, hooks)
        })
    }

    /// Helm 4 either looks up or assumes APIs. So what the new APIs do not change is taken from `looked_up`, which was
    /// rendered without them.
    async fn with_lookups(&self, ahead: Rendered, looked_up: Vec<Document>) -> Result<Rendered> {
        if ahead.is_partial {
            return Ok(ahead);
        }
        let Ok(offline) = self.inputs.template(&self.assumptions(&[]).await?).await else { return Ok(ahead) };
        let offline = self.inputs.post_render_template(offline).await?.documents;
        let key = |document: &Document| (document.id(""), document.is_hook());
        let before: HashMap<_, _> = offline.iter().map(|it| (key(it), it.object())).collect();
        let after: HashMap<_, _> = ahead.stored().map(|it| (key(it), it.object())).collect();
        let changed: HashSet<_> = before
            .keys()
            .chain(after.keys())
            .filter(|key| before.get(*key) != after.get(*key))
            .cloned()
            .collect();
        let kept = looked_up.into_iter().filter(|document| !changed.contains(&key(document)));
        let brought = ahead.stored().filter(|document| changed.contains(&key(document))).cloned();
        let Rendered { objects, hooks, .. } = Rendered::of(kept.chain(brought).collect());
        Ok(Rendered { objects, hooks, ..ahead })
    }

    /// The release rendered ahead, if helm could fail in a template until crds/ is applied.
    pub async fn before_helm(&self) -> Result<Option<Rendered>> {
        if self.may_render_more(&[]).await? {
            self.render_ahead(Vec::new()).await.map(Some)
        } else {
            Ok(None)
        }
    }

    /// The chart's own output, with hooks as plain helm has them.
    pub async fn plain(&self) -> Result<Vec<Document>> {
        let (inputs, helm) = (&self.inputs, &self.inputs.workspace.helm);
        // `helm template` knows no revision. On Helm 4 it has no `lookup`, and adds a line break to each hook.
        let needs_cluster = self.is_upgrade || helm.is_v4().await?;
        if needs_cluster && let Some(documents) = inputs.plain_dry_run(self.is_upgrade).await? {
            return Ok(documents);
        }
        inputs.template(&self.assumptions(&[]).await?).await
    }

    /// The hooks of one more render, from before any was skipped. What differs between two renders is
    /// generated; if this one fails, everything counts as that.
    pub async fn hooks_again(&self) -> Vec<Document> {
        self.hooks_again.get_or_init(async || self.render_hooks().await.unwrap_or_default()).await.clone()
    }

    /// The same for the objects, after the post-renderers.
    pub async fn objects_again(&self) -> &[Document] {
        let render = async || {
            let objects = self.plain().await?.into_iter().filter(|document| !document.is_hook()).collect();
            Result::<_>::Ok(self.inputs.chain.run(objects, self.inputs.workspace).await?.documents)
        };
        self.objects_again.get_or_init(async || render().await.unwrap_or_default()).await
    }

    /// No text of a chart shows that it has none, as a template can put any annotation together.
    async fn render_hooks(&self) -> Result<Vec<Document>> {
        Ok(self.plain().await?.into_iter().filter(Document::is_hook).collect())
    }

    /// From what helm handed to its post-renderer.
    pub async fn finish(&self, mut documents: Vec<Document>) -> Result<Rendered> {
        let (inputs, spec) = (&self.inputs, &self.inputs.declared.chart.spec);
        let is_v4 = inputs.workspace.helm.is_v4().await?;
        if is_v4 {
            inputs.restore(&mut documents, self.is_upgrade).await?;
        }
        let mut processed = inputs.chain.run(documents, inputs.workspace).await?;
        if self.may_render_more(&processed.documents).await? {
            let ahead = self.render_ahead(processed.documents.clone()).await?;
            return if is_v4 && ahead.lacks_lookups {
                self.with_lookups(ahead, processed.documents).await
            } else {
                Ok(ahead)
            };
        }
        if is_v4 {
            processed.documents.iter_mut().for_each(Document::protect_ending);
        }
        let hooks = match is_v4 {
            true => processed.documents.extract_if(.., |document| document.is_hook()).collect(),
            false if spec.runs_chart_hooks() || spec.test => self.render_hooks().await?,
            false => Vec::new(),
        };
        if let Some(hook) = hooks.iter().find(|hook| self.has_skipped(hook)) {
            let message =
                format!("hook {hook} must not run, and could not be taken out of the chart for Helm 3");
            return Err(Failure::invalid(message, "use Helm 4"));
        }
        Ok(self.assemble(processed, hooks))
    }

    /// What an apply would render. A dry run is refused while a revision is unfinished.
    pub async fn preview(&self, has_unfinished_revision: bool) -> Result<Rendered> {
        let mut rendered = if has_unfinished_revision || self.cannot_look_up() {
            self.render_ahead(Vec::new()).await?
        } else if !self.may_render_more(&[]).await? {
            self.finish(self.inputs.dry_run(self.is_upgrade).await?).await?
        } else if self.inputs.workspace.helm.is_v4().await?
            && self.inputs.chart.has_action_with("lookup")
            && let Ok(looked_up) = self.inputs.dry_run(self.is_upgrade).await
        {
            self.finish(looked_up).await?
        } else {
            self.render_ahead(Vec::new()).await?
        };
        // A render ahead may show further CRDs among the templates, and with them templates that wait for those.
        for _ in 0..MOST_RENDERS_AHEAD {
            let has_more = rendered.is_ahead && self.apis(&rendered.objects).len() > rendered.assumed_apis;
            if !has_more || !self.may_render_more(&rendered.objects).await? {
                break;
            }
            let next = self.render_ahead(rendered.objects.clone()).await?;
            if next.is_partial {
                // The first render got through only by `lookup`, and lacks what waits for the CRDs.
                if has_unfinished_revision && !rendered.lacks_lookups {
                    rendered = next;
                }
                break;
            }
            rendered = next;
        }
        Ok(rendered)
    }

    pub fn has_skipped(&self, hook: &Document) -> bool {
        self.skipped_hooks.iter().any(|skipped| skipped.id("") == hook.id(""))
    }

    /// From now on Helm 3 renders these hooks and no others from their templates, with what was generated for them.
    pub fn repeat_hooks(&mut self, hooks: &[(String, String)]) -> Result<()> {
        self.forget_renders();
        if hooks.is_empty() { Ok(()) } else { self.inputs.replace_hooks(hooks) }
    }

    /// Keeps Helm 3 from running these hooks, the next time it renders.
    pub fn skip_hooks(&mut self, hooks: Vec<Document>) -> Result<()> {
        self.inputs.skip_hooks(&hooks)?;
        self.skipped_hooks.extend(hooks);
        Ok(())
    }
}
