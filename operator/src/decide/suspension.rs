//! Ending a suspension at its time, and dropping the note of one that has ended. A note that stayed would end a later one.

use std::time::Duration;

use helm_job_api::{
    HelmChart, HelmPipeline,
    names::MEMBERSHIP_ANNOTATION,
    pipeline::{Membership, Step},
    suspension::{Suspension, Suspensions},
};
use jiff::Timestamp;
use kube::core::ObjectMeta;
use serde_json::{Value, json};

use super::timing::time_until;
use crate::model::names;

#[derive(Debug, PartialEq)]
pub struct Change {
    /// The operations of a JSON patch.
    pub patch: Vec<Value>,
    /// An Event's message for each suspension that has reached its end.
    pub ended: Vec<String>,
}

impl Change {
    /// `set_at` are the pointers to the fields that suspend it. Gives whether the note stays.
    fn settle(&mut self, what: &str, note: &Suspension, set_at: &[String], now: Timestamp) -> bool {
        if note.is_over(now) && !set_at.is_empty() {
            self.patch.extend(set_at.iter().map(|path| json!({"op": "remove", "path": path})));
            self.ended.push(format!("{what} was suspended{}, and that has ended", note.details()));
        }
        !note.is_over(now) && !set_at.is_empty()
    }
}

/// `of_step` gives the pointers for a step, and `None` if that cannot be told now.
fn change(
    metadata: &ObjectMeta,
    own: &[String],
    of_step: impl Fn(&str) -> Option<Vec<String>>,
    now: Timestamp,
) -> Option<Change> {
    let before = Suspensions::of(metadata);
    let (mut noted, mut change) = (before.clone(), Change { patch: Vec::new(), ended: Vec::new() });
    if !change.settle("it", &noted.own, own, now) {
        noted.own = Suspension::default();
    }
    noted.steps.retain(|name, note| {
        of_step(name).is_none_or(|set_at| change.settle(&format!("step `{name}`"), note, &set_at, now))
    });
    change.patch.extend(noted.json_patch(metadata));
    (noted != before).then_some(change)
}

fn pointer_if(is_set: Option<bool>, pointer: impl Into<String>) -> Vec<String> {
    Vec::from_iter((is_set == Some(true)).then(|| pointer.into()))
}

/// What a pipeline has suspended is for that to resume.
pub fn of_chart(chart: &HelmChart, now: Timestamp) -> Option<Change> {
    let is_own = names::pipeline_of(&chart.metadata).is_none()
        || chart.is_removed_step()
        || chart.membership().is_some_and(|it| !it.member.is_empty() && !it.suspended && !it.left);
    let own = pointer_if(chart.spec.suspend.filter(|_| is_own), "/spec/suspend");
    let mut change = change(&chart.metadata, &own, |_| Some(Vec::new()), now)?;
    // A member's step may be suspended too, so the suspension becomes the pipeline's.
    if let Some(membership) =
        chart.membership().filter(|_| !change.ended.is_empty() && !chart.is_removed_step())
    {
        let path = format!("/metadata/annotations/{}", MEMBERSHIP_ANNOTATION.replace('/', "~1"));
        let value = json!(Membership { suspended: true, ..membership }).to_string();
        change.patch[0] = json!({"op": "add", "path": path, "value": value});
    }
    Some(change)
}

/// `steps` are `None` while its spec is invalid.
pub fn of_pipeline(pipeline: &HelmPipeline, steps: Option<&[Step]>, now: Timestamp) -> Option<Change> {
    let spec = &pipeline.spec;
    let own = [
        pointer_if(spec.suspend, "/spec/suspend"),
        pointer_if(spec.defaults.suspend, "/spec/defaults/suspend"),
    ];
    let of_step = |name: &str| {
        let pointer = |step: &Step| {
            pointer_if(
                spec.pipeline[step.index].spec.suspend,
                format!("/spec/pipeline/{}/suspend", step.index),
            )
        };
        Some(steps?.iter().find(|step| step.name == name).map(pointer).unwrap_or_default())
    };
    change(&pipeline.metadata, &own.concat(), of_step, now)
}

/// No watch tells of that.
pub fn ends_in(metadata: &ObjectMeta, now: Timestamp) -> Option<Duration> {
    Suspensions::of(metadata).next_end_after(now).map(|end| time_until(end, now))
}

#[cfg(test)]
mod tests {
    use helm_job_api::names::SUSPENSION_ANNOTATION;

    use super::*;
    use crate::fixtures::second;

    fn paths(change: Option<Change>) -> Vec<String> {
        let operations = change.into_iter().flat_map(|it| it.patch);
        let last_step = |path: &str| path.replace(&SUSPENSION_ANNOTATION.replace('/', "~1"), "NOTE");
        operations
            .map(|it| format!("{} {}", it["op"].as_str().unwrap(), last_step(it["path"].as_str().unwrap())))
            .collect()
    }

    #[test]
    fn a_suspension_ends_at_its_time_and_a_note_goes_with_its_suspension() {
        let until = json!({"until": second(60).to_string()}).to_string();
        let note_goes = "remove /metadata/annotations/NOTE";
        for (suspend, note, now, expected) in [
            (true, &*until, 59, &[][..]),
            (true, &until, 60, &["remove /spec/suspend", note_goes]),
            (false, &until, 0, &[note_goes]),
            (true, r#"{"reason":"no end"}"#, 1000, &[]),
            (true, r#"{"until":"soon"}"#, 1000, &[]),
        ] {
            let mut chart = HelmChart::default();
            chart.spec.suspend = Some(suspend);
            chart.metadata.annotations = Some([(SUSPENSION_ANNOTATION.into(), note.into())].into());
            assert_eq!(paths(of_chart(&chart, second(now))), expected, "{suspend} {note} {now}");
        }
    }

    #[test]
    fn a_step_is_resumed_in_its_pipeline_which_may_stay_suspended() {
        let note = json!({"reason": "all", "steps": {"b": {"until": second(60).to_string()}, "gone": {"reason": "x"}}});
        let step =
            |name: &str| json!({"release": {"name": name}, "chart": {"url": "oci://r/c"}, "suspend": true});
        let pipeline: HelmPipeline = serde_json::from_value(json!({
            "metadata": {"name": "p", "annotations": {SUSPENSION_ANNOTATION: note.to_string()}},
            "spec": {"suspend": true, "pipeline": [step("a"), step("b")]},
        }))
        .unwrap();
        let change = of_pipeline(&pipeline, Some(&pipeline.steps().unwrap()), second(60)).unwrap();
        assert_eq!(change.patch[1]["value"], r#"{"reason":"all"}"#);
        assert_eq!(
            paths(Some(change)),
            ["remove /spec/pipeline/1/suspend", "add /metadata/annotations/NOTE"]
        );
        assert_eq!(of_pipeline(&pipeline, None, second(60)), None);
        assert_eq!(ends_in(&pipeline.metadata, second(60)), None);
    }
}
