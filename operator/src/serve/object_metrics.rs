//! The gauges of each HelmChart and HelmPipeline. They are written straight from the cache, one family at a time, as
//! a registry of them all would take half as much memory as the objects do.

use std::{fmt, sync::Arc};

use helm_job_api::{Reason, conditions::HEALTHY};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::core::ObjectMeta;
use prometheus_client::{collector::Collector, encoding::DescriptorEncoder, metrics::MetricType};

use crate::{
    cache::Cache,
    context::metrics::{Labels, escaped},
    decide::conditions,
    model::{
        names::{Key, pipeline_of},
        stored::{Stored, StoredPipeline},
    },
};

#[derive(Debug)]
struct ObjectMetrics {
    charts: Vec<Arc<Stored>>,
    pipelines: Vec<Arc<StoredPipeline>>,
}

struct Object<'a> {
    kind: &'static str,
    metadata: &'a ObjectMeta,
    shown: &'a [Condition],
}

impl Object<'_> {
    fn labels(&self) -> Labels {
        let Key { namespace, name } = Key::of(self.metadata);
        vec![("kind", self.kind.into()), ("object_namespace", namespace), ("name", name)]
    }

    fn is(&self, condition: &str) -> Option<bool> {
        Some(conditions::find(self.shown, condition).is_some_and(|found| found.status == "True"))
    }

    fn reason(&self) -> Option<Reason> {
        conditions::find(self.shown, "Ready")?.reason.parse().ok()
    }

    fn is_scheduled(&self) -> Option<bool> {
        let is_step = self.kind == "HelmChart" && pipeline_of(self.metadata).is_some();
        let awaits_turn = is_step && self.reason() == Some(Reason::DependencyNotReady);
        Some(awaits_turn || self.reason().is_some_and(Reason::is_timed_wait))
    }

    fn is_healthy(&self) -> Option<bool> {
        conditions::find(self.shown, HEALTHY)
            .filter(|it| it.status != "Unknown")
            .map(|it| it.status == "True")
    }
}

/// A name, its help, and an object's value if it has one.
type Gauge = (&'static str, &'static str, fn(&Object) -> Option<bool>);

const GAUGES: [Gauge; 7] = [
    ("ready", "Whether an object's Ready condition is True.", |it| it.is("Ready")),
    ("stalled", "Whether an object's Stalled condition is True.", |it| it.is("Stalled")),
    ("drifted", "Whether an object's Drifted condition is True.", |it| it.is("Drifted")),
    ("suspended", "Whether a run is due that suspend holds back.", |it| {
        Some(it.reason() == Some(Reason::Suspended))
    }),
    ("awaiting_approval", "Whether a plan awaits approval.", |it| {
        Some(it.reason() == Some(Reason::AwaitingApproval))
    }),
    ("scheduled", "Whether a change waits for a soak, a window, or its turn in a pipeline.", |it| {
        it.is_scheduled()
    }),
    ("healthy", "Whether the objects were healthy when last looked at; absent if unknown.", |it| {
        it.is_healthy()
    }),
];

/// `None` without a deployed revision. After plain helm its version is not known, and so is empty.
fn release_labels(Stored { chart, .. }: &Stored) -> Option<Labels> {
    let deployed =
        chart.status.as_ref()?.chart.as_ref().filter(|it| it.revision > 0 || !it.version.is_empty())?;
    let labels = [
        ("object_namespace", chart.own_namespace()),
        ("name", chart.name()),
        ("release_namespace", chart.release_namespace()),
        ("release", chart.release_name()),
        ("chart", &deployed.name),
        ("version", &deployed.version),
        ("app_version", &deployed.app_version),
    ];
    Some(labels.map(|(key, value)| (key, escaped(value))).into())
}

/// A family without a series is left out.
fn write(
    encoder: &mut DescriptorEncoder,
    name: &str,
    help: &str,
    series: impl Iterator<Item = (Labels, bool)>,
) -> fmt::Result {
    let mut series = series.peekable();
    if series.peek().is_none() {
        return Ok(());
    }
    let mut family = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
    series.try_for_each(|(labels, holds)| family.encode_family(&labels)?.encode_gauge(&i64::from(holds)))
}

impl ObjectMetrics {
    fn objects(&self) -> impl Iterator<Item = Object<'_>> {
        let charts = self.charts.iter().map(|stored| Object {
            kind: "HelmChart",
            metadata: &stored.chart.metadata,
            shown: stored.chart.status.as_ref().map_or(&[], |it| &it.conditions),
        });
        charts.chain(self.pipelines.iter().map(|stored| Object {
            kind: "HelmPipeline",
            metadata: &stored.pipeline.metadata,
            shown: stored.pipeline.status.as_ref().map_or(&[], |it| &it.conditions),
        }))
    }
}

#[derive(Debug)]
struct Family {
    objects: Arc<ObjectMetrics>,
    /// Of [`GAUGES`], after which comes the releases' own.
    index: usize,
}

impl Collector for Family {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let Some((name, help, value)) = GAUGES.get(self.index) else {
            let releases = self.objects.charts.iter().filter_map(|it| Some((release_labels(it)?, true)));
            let help = "The chart and the version of a HelmChart's deployed revision.";
            return write(&mut encoder, "release_info", help, releases);
        };
        write(
            &mut encoder,
            name,
            help,
            self.objects.objects().filter_map(|it| Some((it.labels(), value(&it)?))),
        )
    }
}

/// Of the objects as they are now.
pub fn families(cache: &Cache) -> Vec<Box<dyn Collector>> {
    let (charts, pipelines) = (cache.charts.rows_where(|_| true), cache.pipelines.rows_where(|_| true));
    let objects = Arc::new(ObjectMetrics { charts, pipelines });
    (0..=GAUGES.len()).map(|index| Box::new(Family { objects: objects.clone(), index }) as _).collect()
}
