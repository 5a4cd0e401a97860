//! A Secret that was kept with a claim keeps its generated values when a revision takes it back. A value is generated
//! if two renders disagree on it.

use std::collections::HashSet;

use base64::prelude::*;
use serde_json::Value;

use super::{
    effects::{Operation, Terms, marks},
    record::Past,
    run::ReleaseRun,
};
use crate::{
    Result,
    cluster::{Address, ApiError, for_all},
    formats::manifest::{Document, ObjectId},
    os::redact,
    render::{Assumptions, Inputs, Rendered},
};

/// A shorter text could be part of another by chance.
const SHORTEST_COPY: usize = 8;

/// What this render has generated, and what the cluster has in its place.
struct Replacement {
    rendered: String,
    kept: String,
}

fn is_secret(document: &Document) -> bool {
    document.is(("", "Secret"))
}

fn decoded(value: &str) -> Option<String> {
    String::from_utf8(BASE64_STANDARD.decode(value).ok()?).ok()
}

/// Gives the generated keys of a Secret their live values. `again` is the Secret in another render.
fn keep_values(secret: &mut Document, live: &Value, again: Option<&Document>) -> Vec<Replacement> {
    let again = again.map(marks::as_stored).unwrap_or_default();
    let mut replacements = Vec::new();
    for (key, value) in marks::as_stored(secret)["data"].as_object().into_iter().flatten() {
        let (Some(rendered), Some(kept)) = (value.as_str(), live["data"][key].as_str()) else { continue };
        if rendered == kept || again["data"][key] == rendered {
            continue;
        }
        let object = secret.edit();
        match (object["stringData"].get(key), decoded(kept)) {
            (Some(_), Some(text)) => object["stringData"][key] = text.into(),
            _ => {
                object.get_mut("stringData").and_then(Value::as_object_mut).map(|plain| plain.remove(key));
                object["data"][key] = kept.into();
            }
        }
        if let Some((text, kept_text)) = decoded(rendered).zip(decoded(kept))
            && text.len() >= SHORTEST_COPY
        {
            replacements.push(Replacement { rendered: text, kept: kept_text });
            replacements.push(Replacement { rendered: rendered.into(), kept: kept.into() });
        }
    }
    replacements
}

fn replaced(text: &str, replacements: &[Replacement]) -> String {
    replacements.iter().fold(text.to_owned(), |text, it| text.replace(&it.rendered, &it.kept))
}

fn replace_in(node: &mut Value, replacements: &[Replacement]) {
    match node {
        Value::Object(fields) => fields.values_mut().for_each(|field| replace_in(field, replacements)),
        Value::Array(items) => items.iter_mut().for_each(|item| replace_in(item, replacements)),
        Value::String(text) => *text = replaced(text, replacements),
        _ => {}
    }
}

/// A chart may copy what it generates, as into the connection string of a client.
fn replace_copies(document: &mut Document, replacements: &[Replacement]) {
    let mut object = document.value().clone();
    if is_secret(document) {
        for value in
            object.get_mut("data").and_then(Value::as_object_mut).into_iter().flat_map(|it| it.values_mut())
        {
            if let Some(text) = value.as_str().and_then(decoded) {
                *value = BASE64_STANDARD.encode(replaced(&text, replacements)).into();
            }
        }
    }
    replace_in(&mut object, replacements);
    document.replace(object);
}

/// The live Secret, if it was kept for this release, or for one that it may take over from.
async fn kept(run: &ReleaseRun<'_>, id: ObjectId) -> Result<Option<(ObjectId, Value)>> {
    let live = match run.target.get::<Value>(&Address::secret(&id.namespace, &id.name)).await {
        // The guards say so.
        Err(ApiError { code: 400 | 403, .. }) => None,
        found => found?,
    };
    let is_ours = |live: &Value| marks::kept_by(live).is_some_and(|by| by == run.name() || run.spec().adopt);
    Ok(live.filter(is_ours).inspect(redact::register_if_secret).map(|live| (id, live)))
}

/// Puts the kept values into a render. A hook's own are left to the guards, which keep helm from making it anew.
/// Gives whether there is such a hook.
pub async fn keep_in(
    rendered: &mut Rendered,
    run: &ReleaseRun<'_>,
    inputs: &Inputs<'_>,
    terms: &Terms,
    past: &Past,
) -> Result<bool> {
    let id = |document: &Document| document.id(run.namespace());
    let is_upgrade = terms.operation == Operation::Upgrade;
    let base = past.base.iter().filter(|_| !terms.is_retry).flat_map(|base| &base.objects);
    let in_use: HashSet<_> = base.filter(|document| is_secret(document)).map(id).collect();
    let hooks = rendered.hooks.iter().filter(|_| !is_upgrade);
    let secrets = rendered.objects.iter().chain(hooks).filter(|document| is_secret(document)).map(id);
    let new = secrets.filter(|id| !in_use.contains(id) && helm_job_api::names::is_dns_subdomain(&id.name));
    let kept: Vec<_> = for_all(new, async |id| kept(run, id).await).await?.into_iter().flatten().collect();
    if kept.is_empty() {
        return Ok(false);
    }

    // If this render fails, every value counts as generated.
    let again = inputs.template(&Assumptions::of(run.target, is_upgrade).await?).await.unwrap_or_default();
    let mut has_kept_hook = false;
    let mut replacements = Vec::new();
    for (kept_id, live) in &kept {
        let again = again.iter().find(|document| id(document) == *kept_id);
        if let Some(object) = rendered.objects.iter_mut().find(|document| id(document) == *kept_id) {
            replacements.extend(keep_values(object, live, again));
        } else if let Some(hook) = rendered.hooks.iter().find(|document| id(document) == *kept_id) {
            has_kept_hook = true;
            replacements.extend(keep_values(&mut hook.clone(), live, again));
        }
    }
    for document in rendered.objects.iter_mut().chain(&mut rendered.hooks) {
        replace_copies(document, &replacements);
    }
    Ok(has_kept_hook)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::formats::yaml::tests::parse;

    fn secret(text: &str) -> Document {
        Document::new(parse(&format!("{{apiVersion: v1, kind: Secret, metadata: {{name: it}}, {text}}}")))
    }

    #[test]
    fn generated_values_stay_with_their_copies_and_the_chart_gives_the_others() {
        let live = marks::as_stored(&secret("stringData: {password: the-first-one, host: old}"));
        let mut rendered = secret("stringData: {password: the-second-one, host: new, added: random}");
        let again = secret("stringData: {password: the-third-one, host: new, added: other}");
        let replacements = keep_values(&mut rendered, &live, Some(&again));
        assert_eq!(
            rendered.value()["stringData"],
            parse("{password: the-first-one, host: new, added: random}")
        );

        let encoded = |text: &str| BASE64_STANDARD.encode(text);
        let mut client = secret(&format!("data: {{url: {}}}", encoded("db://me:the-second-one@db")));
        replace_copies(&mut client, &replacements);
        assert_eq!(client.value()["data"]["url"], encoded("db://me:the-first-one@db"));
        let mut other = Document::new(json!({"args": ["--key=the-second-one", encoded("the-second-one")]}));
        replace_copies(&mut other, &replacements);
        assert_eq!(other.value()["args"], json!(["--key=the-first-one", encoded("the-first-one")]));
    }
}
