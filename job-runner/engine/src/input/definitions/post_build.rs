//! The variables that a Flux Kustomization gives to what it applies.

use std::collections::HashMap;

use job_runner_core::formats::manifest::{each, text_at};
use serde_json::Value;

use super::{
    Foreign,
    flux_variables::{Scope, Variable},
    has_no_variables,
};
use crate::input::Variables;

/// The ConfigMap or Secret that `substituteFrom` names. Each of `among` is searched only if those before lack it.
fn object_named<'a>(
    reference: &Value,
    namespace: &str,
    user: &Foreign,
    among: &[&'a [Foreign]],
) -> Option<&'a Value> {
    let is_it = |it: &&Foreign| {
        let own = text_at(&it.value, "/metadata/namespace");
        it.value["kind"] == reference["kind"]
            && it.value["metadata"]["name"] == reference["name"]
            && it.cluster.as_ref().zip(user.cluster.as_ref()).is_none_or(|(one, other)| one == other)
            && (own == namespace || own.is_empty() || namespace.is_empty())
    };
    let mut found =
        among.iter().map(|all| Vec::from_iter(all.iter().filter(is_it))).find(|it| !it.is_empty())?;
    // A repository for several clusters has one for each.
    if found.iter().any(|it| it.root == user.root) {
        found.retain(|it| it.root == user.root);
    }
    found.iter().all(|it| it.value["data"] == found[0].value["data"]).then(|| &found[0].value)
}

/// `None` if nothing is substituted.
fn scope_of<'a>(document: &Foreign, among: &[&[Foreign]], given: Option<&'a Variables>) -> Option<Scope<'a>> {
    let mut scope = Scope { given, values: HashMap::new(), lacks: None };
    let by = document.applied_by.as_deref().unwrap_or(&Value::Null);
    let post_build = &by["spec"]["postBuild"];
    if !by.is_null() && post_build.is_null() {
        return None;
    }
    let plain = |(name, text): (&String, &Value)| {
        (name.clone(), Variable::Text(text.as_str().map_or(text.to_string(), |it| it.replace('\n', ""))))
    };
    for reference in each(&post_build["substituteFrom"]) {
        let named = format!("{} `{}`", text_at(reference, "/kind"), text_at(reference, "/name"));
        let Some(object) = object_named(reference, text_at(by, "/metadata/namespace"), document, among)
        else {
            // It would win over those before it.
            scope.values.clear();
            scope.lacks = Some(named);
            continue;
        };
        let data = ["data", "stringData"].iter().filter_map(|section| object[section].as_object()).flatten();
        if object["kind"] == "Secret" || !object["sops"].is_null() {
            scope.values.extend(data.map(|(name, _)| (name.clone(), Variable::Secret(named.clone()))));
        } else {
            scope.values.extend(data.map(plain));
        }
    }
    scope.values.extend(post_build["substitute"].as_object().into_iter().flatten().map(plain));
    let has_any = !scope.values.is_empty() || scope.lacks.is_some();
    if !has_any && given.is_some() {
        scope.lacks = Some(String::new());
    }
    (has_any || given.is_some()).then_some(scope)
}

fn substitute(document: &mut Foreign, scope: Option<Scope>) {
    match scope {
        _ if has_no_variables(&document.value["metadata"]) => {}
        Some(scope) => document.doubts.extend(scope.substitute(&mut document.value)),
        None if document.applied_by.is_none()
            && !document.is_from_cluster()
            && document.value["spec"].to_string().contains("${") =>
        {
            let doubt = "it has a ${...}, and the input has no Flux Kustomization to say what that is; pass that too, or --var";
            document.doubts.push(doubt.into());
        }
        None => {}
    }
}

/// Before it is followed. A variable that it only hands on stays as it is, and is a doubt of those who use it.
pub(super) fn substitute_kustomization(
    document: &mut Foreign,
    among: &[&[Foreign]],
    given: Option<&Variables>,
) {
    let (inherited, scope) = (document.doubts.len(), scope_of(document, among, given));
    substitute(document, scope);
    let mut spec = document.value["spec"].clone();
    spec.as_object_mut().map(|fields| fields.remove("postBuild"));
    if !spec.to_string().contains("${") || spec["patches"].to_string().contains("${") {
        document.doubts.truncate(inherited);
    }
}

pub(super) fn substitute_all(documents: &mut [Foreign], given: Option<&Variables>) {
    let is_data = |document: &&Foreign| ["ConfigMap", "Secret"].contains(&text_at(&document.value, "/kind"));
    let data = Vec::from_iter(documents.iter().filter(is_data).cloned());
    for document in documents {
        let is_definition = text_at(&document.value, "/apiVersion").contains('.');
        if document.is_of_flux() || is_definition && document.applied_by.is_some() {
            let scope = scope_of(document, &[&data], given);
            substitute(document, scope);
        }
    }
}
