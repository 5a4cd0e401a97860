//! How the cluster differs from the revision that a run completed.

use helm_job_api::chart::CrdPolicy;
use job_runner_core::{
    Result,
    address::Collection,
    api_error::ApiError,
    formats::manifest::Document,
    plan::{
        effects::{Action, DryRunOutcome, Role, Subject},
        guards::{Keep, Ruled, Ruling, Verdict},
    },
    record::History,
};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;

use super::correction::Correction;
use crate::{cluster::for_all, observe, render::Inputs, run::ReleaseRun};

pub struct Drift {
    pub ruling: Ruling,
    /// Of crds/, and not among the ruling's.
    pub missing_crds: Vec<String>,
}

/// The names of the CRDs from crds/ that are gone. Only their presence is the release's business.
pub async fn missing_crds(run: &ReleaseRun<'_>, history: &History) -> Result<Vec<String>> {
    let spec = run.spec();
    let names = history.body.folder_crds().into_iter();
    let names = names.filter(|name| {
        spec.crds.policy != CrdPolicy::Skip && !spec.ignores_object("CustomResourceDefinition", name)
    });
    let if_missing = async |name: String| {
        let address = Collection::of::<CustomResourceDefinition>(None).object(&name);
        let exists = match run.target.get_metadata(&address).await {
            Err(ApiError { code: 403, .. }) => run.target.serves_resource(&name).await?,
            found => found?.is_some(),
        };
        Result::<_>::Ok((!exists).then_some(name))
    };
    Ok(for_all(names, if_missing).await?.into_iter().flatten().collect())
}

/// A record does not hold the files of subcharts, so they come from the chart.
pub async fn crds_named(
    run: &ReleaseRun<'_>,
    inputs: &Inputs<'_>,
    names: &[String],
) -> Result<Vec<Document>> {
    if names.is_empty() {
        return Ok(Vec::new());
    }
    let mut crds = inputs.crd_folder_objects(Some(run.target.version().await?)).await?;
    crds.retain(|document| document.is_crd() && names.iter().any(|name| name == document.name()));
    Ok(crds)
}

/// Why an object cannot be compared, if it cannot.
fn obstacle(row: &Ruled) -> Option<&str> {
    match (&row.subject.dry_run, &row.verdict) {
        (_, Verdict::Keep(Keep::NoRights)) => Some("this account has no rights on it"),
        (_, Verdict::Keep(Keep::Foreign)) => Some("it now belongs to another release"),
        (DryRunOutcome::Unknown(cause), _) if row.subject.live.is_some() => Some(cause),
        _ => None,
    }
}

/// Names fields, never their values.
pub fn describe(row: &Ruled, corrects: bool) -> String {
    let Subject { document, live, differences, .. } = &row.subject;
    let found = match live {
        None => format!("{document} is missing"),
        Some(_) => format!("{document} differs at {}", differences.join(", ")),
    };
    match &row.verdict {
        Verdict::Keep(Keep::Uncorrectable(refusal)) if corrects || live.is_none() => {
            format!("{found}, and cannot be put back: {}", row.objection(*refusal))
        }
        _ => found,
    }
}

impl Drift {
    pub async fn find(
        run: &ReleaseRun<'_>,
        correction: &Correction,
        mut missing_crds: Vec<String>,
    ) -> Result<Self> {
        let intent = correction.intent();
        missing_crds.retain(|name| intent.definitions.iter().all(|crd| crd.name() != name));
        Ok(Self { ruling: observe::rule(run, &intent).await?, missing_crds })
    }

    fn own_rows(&self) -> impl Iterator<Item = &Ruled> {
        self.ruling.rows().iter().filter(|row| row.subject.role != Role::Dependent)
    }

    /// The objects that are known to differ, or to be missing.
    pub fn rows(&self) -> impl Iterator<Item = &Ruled> {
        self.own_rows().filter(|row| obstacle(row).is_none() && row.action != Action::Unchanged)
    }

    /// One for each difference.
    pub fn lines(&self, corrects: bool) -> Vec<String> {
        let crds =
            self.missing_crds.iter().map(|name| format!("CustomResourceDefinition `{name}` is missing"));
        crds.chain(self.rows().map(|row| describe(row, corrects))).collect()
    }

    /// One for each object of which nothing can be said.
    pub fn doubts(&self) -> Vec<String> {
        let doubt = |row: &Ruled| {
            Some(format!("{} cannot be checked for drift: {}", row.subject.document, obstacle(row)?))
        };
        self.own_rows().filter_map(doubt).collect()
    }

    /// To follow a claim that nothing differs.
    pub fn exception(&self) -> String {
        match self.doubts().len() {
            0 => String::new(),
            count => format!(", but for {count} of its objects that could not be checked"),
        }
    }
}
