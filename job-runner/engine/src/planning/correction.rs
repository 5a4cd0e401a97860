//! Putting drifted objects back, with no new revision.

use std::collections::HashSet;

use job_runner_core::{
    Result,
    formats::manifest::Document,
    plan::{
        Deed, ObjectStep, Plan, Step,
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
    /// An object that cannot be put back fails the run. A check goes on with the others.
    pub must_be_whole: bool,
}

impl Correction {
    /// `definitions` are the missing CRDs of crds/.
    pub fn new(objects: Vec<Document>, definitions: Vec<Document>) -> Self {
        Self { objects, definitions, past: Past::default(), must_be_whole: false }
    }

    pub fn of_missing(objects: Vec<Document>, definitions: Vec<Document>) -> Self {
        Self { must_be_whole: true, ..Self::new(objects, definitions) }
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
        let ruling = observe::rule(run, &intent).await?;
        if self.must_be_whole {
            ruling.require_correctable(&run.declared.release())?;
        }
        ruling.server_warnings().iter().for_each(|warning| run.progress().warn(warning));
        plan.add_objects(&ruling);
        // What cannot be compared is not known to have drifted.
        let unknown = ruling.rows().iter().filter(|row| row.is_uncompared());
        let unknown: HashSet<_> = unknown.map(|row| &row.subject.id).collect();
        let is_left = |object: &ObjectStep| object.deed == Deed::Keep || unknown.contains(&object.id);
        plan.steps.retain(|step| !matches!(step, Step::Object(object) if is_left(object)));
        // Other drift is never its retry.
        let drift: Vec<_> = plan.objects().map(|object| (&object.id.name, &object.before)).collect();
        plan.inputs = format!("{}{}", plan.inputs, json!(drift));
        Ok(())
    }
}
