//! Putting drifted objects back, with no new revision.

use job_runner_core::{
    Result,
    formats::manifest::Document,
    plan::{
        Deed, Plan, Step,
        effects::{Intent, Operation, Terms},
    },
    record::Past,
};
use serde_json::json;

use crate::{observe, run::ReleaseRun};

pub struct Correction {
    objects: Vec<Document>,
    definitions: Vec<Document>,
    /// Empty, as a correction deletes nothing.
    past: Past,
}

impl Correction {
    /// `definitions` are the missing CRDs of crds/.
    pub fn new(objects: Vec<Document>, definitions: Vec<Document>) -> Self {
        Self { objects, definitions, past: Past::default() }
    }

    pub fn intent(&self) -> Intent<'_> {
        let terms = Terms { operation: Operation::Correct, ..Terms::default() };
        Intent {
            objects: self.objects.clone(),
            definitions: self.definitions.clone(),
            ..Intent::new(terms, &self.past)
        }
    }

    pub(super) async fn list(&self, run: &ReleaseRun<'_>, plan: &mut Plan) -> Result<()> {
        let mut intent = self.intent();
        intent.terms.is_preview = true;
        plan.add_objects(&observe::rule(run, &intent).await?);
        plan.steps.retain(|step| !matches!(step, Step::Object(object) if object.deed == Deed::Keep));
        // A correction has no inputs but the drift, so other drift is never its retry.
        let drift: Vec<_> = plan.objects().map(|object| (&object.id.name, &object.before)).collect();
        plan.inputs = json!(drift).to_string();
        Ok(())
    }
}
