//! Image locks for hooks on Helm 3, which never shows hooks to a post-renderer.
//!
//! Helm is given a copy of the chart in which each hook's template replaces the locked references in its
//! own output. A second render then checks that this worked.

use std::collections::BTreeMap;

use helm_job_api::Reason;
use job_runner_core::{Failure, Result, formats::manifest::Document};

use super::{Assumptions, Inputs};
use crate::{
    images::{Pin, Place},
    registry::Reference,
};

/// A Go template action that replaces one reference. References hold no quotes, backticks or `$`.
fn replacement(from: &str, to: &str) -> String {
    let is_distinctive = from.contains([':', '/']);
    let before = if is_distinctive { r#"[\s"'=,\[]"# } else { r#"image"?:\s*["']?"# };
    let from = from.replace('.', r"\.").replace('[', r"\[");
    format!(r#"{{{{ $text = regexReplaceAll `({before}){from}([\s"',\]}}]|$)` $text `${{1}}{to}${{2}}` }}}}"#)
}

impl Inputs<'_> {
    async fn hooks(&self, assumptions: &Assumptions) -> Result<Vec<Document>> {
        Ok(self.template(assumptions).await?.into_iter().filter(Document::is_hook).collect())
    }

    pub async fn needs_hook_pins(&self) -> Result<bool> {
        Ok(self.chain.has_lock()
            && self.declared.chart.spec.runs_chart_hooks()
            && !self.workspace.helm.is_v4().await?)
    }

    /// Gives the number of references pinned.
    pub async fn pin_hooks(&mut self, assumptions: &Assumptions) -> Result<usize> {
        let hooks = self.hooks(assumptions).await?;
        let (mut sources, mut pins, mut count) = (Vec::new(), BTreeMap::new(), 0);
        for hook in &hooks {
            let findings = self.chain.locks_would_change(hook);
            count += findings.len();
            sources.extend(hook.source().filter(|_| !findings.is_empty()));
            for Pin { from, to, .. } in
                findings.into_iter().filter(|pin| Reference::parse(&pin.from).is_some())
            {
                // One text gets one replacement, and that with the tag suits every place.
                let known: &mut String = pins.entry(from).or_default();
                *known = std::cmp::max_by_key(std::mem::take(known), to, String::len);
            }
        }
        self.chain.remember_unpinned(&hooks);
        if sources.is_empty() && count == 0 {
            return Ok(0);
        }
        let actions: String = pins.iter().map(|(from, to)| replacement(from, to)).collect();
        self.filter_templates(sources, &actions)?;

        let (mut missed, mut is_refused) = (Vec::new(), false);
        for hook in self.hooks(assumptions).await? {
            for pin in self
                .chain
                .locks_would_change(&hook)
                .iter()
                .filter(|pin| pins.values().all(|to| *to != pin.from))
            {
                is_refused |= matches!(pin.place, Place::Image | Place::Argument) && self.chain.is_strict();
                missed.push(format!("{} in hook {hook}", pin.from));
            }
        }
        if missed.is_empty() {
            return Ok(count);
        }
        let message =
            "Helm 3 shows no hooks to post-renderers, and these could not be pinned in the chart's templates";
        let failure = Failure::new(
            Reason::ImageNotLocked,
            message,
            "use Helm 4, or set the digest through the chart's values",
        );
        let failure = failure.with_detail(&missed.join("\n"));
        if is_refused {
            return Err(failure);
        }
        self.workspace.progress.warn(failure.message);
        Ok(count.saturating_sub(missed.len()))
    }
}
