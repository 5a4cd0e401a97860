//! Which HelmChart a release belongs to. Without the operator, a release belongs to none.

use helm_job_api::{
    Reason,
    chart::DeletionPolicy,
    names::{
        API_VERSION, OWNER_LABEL, OWNER_NAMESPACE_LABEL, PIPELINE_STEP_LABEL, TAKEN_FROM_LABEL, hash,
        label_value,
    },
};

use crate::{
    Failure, Result,
    cluster::collection,
    formats::manifest::text_at,
    release::{
        History, Run,
        record::{LabelChanges, Record},
    },
};

const ADOPT_HINT: &str = "use another release name, or set adopt: true (--take-ownership) to take it over";

/// `namespace/name`, with the name as a label holds it.
pub(in crate::release) fn owner_of(record: &Record) -> Option<String> {
    Some(format!("{}/{}", record.label(OWNER_NAMESPACE_LABEL)?, record.label(OWNER_LABEL)?))
}

fn fingerprint(owner: &str) -> String {
    hash(owner, 32)
}

/// The value of the label that marks the releases of a HelmPipeline run without the operator.
pub fn pipeline_label(pipeline: &str) -> String {
    fingerprint(pipeline)
}

impl Run<'_> {
    pub(in crate::release) fn own_identity(&self) -> Option<String> {
        self.context
            .managed
            .then(|| format!("{}/{}", self.chart().own_namespace(), label_value(self.chart().name())))
    }

    /// An owner that was deleted, with `Orphan` for one, has no claim. One that cannot be looked up has.
    async fn may_exist(&self, owner: &str) -> bool {
        let (namespace, name) = owner.split_once('/').unwrap_or_default();
        let charts =
            self.cluster.list_metadata(&collection(API_VERSION, "helmcharts", Some(namespace)), "").await;
        charts.ok().is_none_or(|charts| {
            charts.iter().any(|chart| label_value(text_at(chart, "/metadata/name")) == name)
        })
    }

    /// Refuses a release that belongs to another HelmChart.
    pub async fn check_owner(&self, history: &History) -> Result<()> {
        let Some(record) = history.live() else { return Ok(()) };
        let (me, owner) = (self.own_identity(), owner_of(record));
        let was_taken_from_me =
            me.as_ref().is_some_and(|me| record.label(TAKEN_FROM_LABEL) == Some(&fingerprint(me)));
        let (problem, hint) = match owner {
            _ if owner == me => return Ok(()),
            None if was_taken_from_me => (
                "was taken from this HelmChart by job-runner with --take-ownership".into(),
                format!(
                    "delete this HelmChart, or to take it back, remove the label {TAKEN_FROM_LABEL} from the release's newest Secret"
                ),
            ),
            None => return Ok(()),
            Some(_) if self.chart().spec.adopt && !was_taken_from_me => return Ok(()),
            Some(owner) if !self.may_exist(&owner).await => return Ok(()),
            Some(owner) => (
                format!("belongs to HelmChart `{owner}`"),
                if was_taken_from_me {
                    "it was adopted from this HelmChart; delete one of the two"
                } else if me.is_none() {
                    "the operator manages it, so change that HelmChart; with --take-ownership, `plan` previews \
                     a change and `apply` takes the release over"
                } else {
                    ADOPT_HINT
                }
                .into(),
            ),
        };
        Err(Failure::new(Reason::OwnedByOther, format!("{self} {problem}"), hint))
    }

    /// Refuses to replace or remove a release of another chart, unless this HelmChart owns it.
    pub fn check_chart(&self, history: &History, chart: &str) -> Result<()> {
        let is_mine = history
            .live()
            .is_some_and(|record| self.context.managed && owner_of(record) == self.own_identity());
        match history.installed_chart() {
            Some((installed, _)) if installed != chart && !is_mine && !self.chart().spec.adopt => {
                Err(Failure::new(
                    Reason::OwnedByOther,
                    format!("{self} is of chart `{installed}`, not `{chart}`"),
                    ADOPT_HINT,
                ))
            }
            _ => Ok(()),
        }
    }

    /// The labels that say whose the release is after this run.
    pub(in crate::release) fn owner_labels(&self, history: &History) -> LabelChanges {
        let (chart, managed) = (self.chart(), self.context.managed);
        let taken_from = history.live().and_then(|record| match owner_of(record) {
            // Taking over from an owner that is gone must not bar a new HelmChart of its name.
            Some(owner) if Some(&owner) != self.own_identity().as_ref() => {
                chart.spec.adopt.then(|| fingerprint(&owner))
            }
            _ => record.label(TAKEN_FROM_LABEL).map(String::from),
        });
        let goes_with_step = chart.spec.deletion_policy != Some(DeletionPolicy::Orphan);
        LabelChanges::from([
            (OWNER_LABEL, managed.then(|| label_value(chart.name()))),
            (OWNER_NAMESPACE_LABEL, managed.then(|| chart.own_namespace().into())),
            (TAKEN_FROM_LABEL, taken_from),
            (
                PIPELINE_STEP_LABEL,
                self.declared.pipeline.as_deref().filter(|_| goes_with_step).map(pipeline_label),
            ),
        ])
    }
}
