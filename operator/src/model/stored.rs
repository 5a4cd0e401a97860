//! Our resources as the API server holds them, which may be in a shape that our types cannot read.
//! Reading one never fails and costs little, so one object cannot stop the watch of the others.

use helm_job_api::{
    HelmChart, HelmPipeline, answer,
    json::{Json, NESTING, Node, RESERVED_KEY},
    names::LAST_APPLIED_ANNOTATION,
    outline::{HoldsSpecs, Outline},
    report::cut_middle,
};
use kube::{Resource, core::ObjectMeta};
use serde::{Deserialize, Deserializer, de::DeserializeOwned};
use serde_json::value::RawValue;

use super::{names, reserved_key, slim::resource_in_field, user_manifest};

/// Of a spec, beside its `helmValues`. Each takes up to some hundred bytes once it is read.
const MOST_NODES: usize = 100_000;
/// Of a pipeline's defaults, once each step has its copy.
const MOST_DEFAULT_BYTES: usize = 8 << 20;
/// An uninstall without one of these could remove the wrong thing, or in the wrong way.
const FOR_UNINSTALL: [&str; 7] = [
    "release",
    "kubeConfig",
    "serviceAccountName",
    "deletionPolicy",
    "chartHooks",
    "preUninstall",
    "postUninstall",
];

#[derive(Clone, Debug, PartialEq)]
pub struct Unreadable {
    /// Names the field, and never quotes its value.
    pub problem: String,
    pub bars_uninstall: bool,
}

/// The object's `spec` and `export`, of which the values are left empty.
fn declaration<K: DeserializeOwned>(outline: Node) -> Result<K, String> {
    let text = answer::with_fields(outline, |key| ["spec", "export"].contains(&key));
    serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(&text)).map_err(|error| {
        let path = cut_middle(&error.path().to_string(), 200);
        format!("{path}: has the wrong type or is out of range, or lacks a required field")
    })
}

/// `default_values` are the `helmValues` of a pipeline's defaults.
fn check_size(spec: Node, default_values: Option<Node>) -> Result<(), String> {
    let steps = spec.get("pipeline").map_or(0, |steps| steps.items().count());
    let defaults =
        || ["defaults", "jobVars", "rbac", "serviceAccountName"].into_iter().filter_map(|key| spec.get(key));
    let copied = |measure: fn(Node) -> usize| steps * defaults().map(measure).sum::<usize>();
    if spec.size().nodes + copied(|field| field.size().nodes) > MOST_NODES {
        return Err(format!(
            "spec: has more than the limit of {MOST_NODES} keys and values beside helmValues"
        ));
    }
    let values = steps * default_values.map_or(0, |values| values.as_str().len());
    if copied(|field| field.as_str().len()) + values > MOST_DEFAULT_BYTES {
        let limit = MOST_DEFAULT_BYTES >> 20;
        return Err(format!("spec: its defaults, counted for each step, pass the limit of {limit} MiB"));
    }
    Ok(())
}

fn read_whole<K: HoldsSpecs + DeserializeOwned>(outline: &Outline) -> Result<K, String> {
    if outline
        .values
        .iter()
        .flatten()
        .chain(&outline.default_values)
        .chain(&outline.node().get("spec"))
        .any(|part| reserved_key::was_in(part.as_str()))
    {
        return Err(format!("spec: has the text `{RESERVED_KEY}`, which is reserved"));
    }
    outline.node().get("spec").map_or(Ok(()), |spec| check_size(spec, outline.default_values))?;
    let mut object: K = declaration(outline.node())?;
    for (spec, values) in object.specs_mut().into_iter().zip(&outline.values) {
        if values.iter().chain(&outline.default_values).any(|values| values.size().depth > NESTING) {
            let step =
                spec.release.name.as_ref().map(|name| format!(" of release `{name}`")).unwrap_or_default();
            return Err(format!("helmValues{step}: nested deeper than the limit of {NESTING}"));
        }
    }
    outline.restore_values(&mut object, Json::normalize);
    Ok(object)
}

/// The fields of the spec that can be read, and whether one that an uninstall needs is lost. `required` is
/// the name of the one required field, and a stand-in for it.
fn read_rest<K: DeserializeOwned + Default>(outline: Node, required: (&str, &str)) -> (K, bool) {
    let Some(spec) = outline.get("spec") else { return (K::default(), false) };
    let read = |is_kept: &dyn Fn(&str) -> bool| {
        let kept = answer::with_fields(spec, |key| key != required.0 && is_kept(key));
        let rest = if kept == "{}" { "}".into() } else { format!(",{}", &kept[1..]) };
        let text = format!(r#"{{"spec":{{"{}":{}{rest}}}"#, required.0, required.1);
        Node::parse(&text).filter(|node| node.size().nodes < MOST_NODES / 10)?;
        serde_json::from_str::<K>(&text).ok()
    };
    // No schema has more fields, and each costs a reading.
    let names = spec.fields().map(|(name, _)| name).take(64);
    let (kept, lost): (Vec<_>, Vec<_>) = names.partition(|name| read(&|key| key == name).is_some());
    let is_needed = |name: &str| FOR_UNINSTALL.contains(&name);
    let rest = read(&|key| kept.iter().any(|name| name == key)).or_else(|| read(&is_needed));
    let bars_uninstall = rest.is_none() || lost.iter().any(|name| is_needed(name));
    (rest.unwrap_or_default(), bars_uninstall)
}

/// Gives whether a step has one. Its text stays among the annotations, so that the pipeline's writes keep it.
fn note_user_manifest(object: Node, metadata: &mut ObjectMeta) -> bool {
    if names::pipeline_of(metadata).is_none() {
        return false;
    }
    let Some(manifest) = user_manifest::last_applied(object) else {
        return user_manifest::is_applied_on_server(object);
    };
    metadata.annotations.get_or_insert_default().insert(LAST_APPLIED_ANNOTATION.into(), manifest);
    true
}

macro_rules! stored {
    ($name:ident { $field:ident: $kind:ident }, $required:expr) => {
        #[derive(Clone, Debug, Default, PartialEq)]
        pub struct $name {
            /// If the spec is unreadable, this holds only some of its fields.
            pub $field: $kind,
            pub unreadable: Option<Unreadable>,
            /// For a step: someone has applied a manifest of their own under its name.
            pub is_declared_by_user: bool,
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                let raw = Box::<RawValue>::deserialize(deserializer)?;
                let object = Node::from(&*raw);
                let outline = Outline::of::<$kind>(object);
                let (mut $field, unreadable) = match read_whole::<$kind>(&outline) {
                    Ok(whole) => (whole, None),
                    Err(problem) => {
                        let (rest, bars_uninstall) = read_rest(outline.node(), $required);
                        (rest, Some(Unreadable { problem, bars_uninstall }))
                    }
                };
                $field.metadata = answer::metadata(object);
                let status: Option<_> = object.get("status").and_then(|status| serde_json::from_str(status.as_str()).ok());
                // The lists of a copy have no spare room, and this one is kept.
                $field.status.clone_from(&status);
                let is_declared_by_user = note_user_manifest(object, &mut $field.metadata);
                Ok(Self { $field, unreadable, is_declared_by_user })
            }
        }

        impl Resource for $name {
            resource_in_field!($field: $kind);
        }
    };
}

stored!(Stored { chart: HelmChart }, ("chart", r#"{"url":""}"#));
stored!(StoredPipeline { pipeline: HelmPipeline }, ("pipeline", "[]"));
