//! Generated values that a new render must not replace: those of a Secret that was kept with a claim, of any Secret in a
//! hand-over, and of a hook that a failed run made. A value is generated if two renders disagree on it.

use std::collections::HashSet;

use base64::prelude::*;
use job_runner_core::{
    Result,
    address::Address,
    api_error::ApiError,
    formats::manifest::{Document, ObjectId},
    plan::effects::{Operation, Terms, marks},
    record::Past,
    redact,
};
use serde_json::Value;

use crate::{
    cluster::for_all,
    render::{LiveRender, Rendered},
    run::ReleaseRun,
};

/// A shorter text could be part of another by chance.
const SHORTEST_COPY: usize = 8;

/// What a render has generated, and what the cluster has in its place.
struct Replacement {
    rendered: String,
    kept: String,
}

/// A key of a kept Secret on which two renders disagree. Values are in base64.
struct Generated {
    secret: ObjectId,
    key: String,
    rendered: String,
    /// `None` if the second render lacks it.
    again: Option<String>,
    kept: String,
}

fn is_secret(document: &Document) -> bool {
    document.is(("", "Secret"))
}

fn decoded(value: &str) -> Option<String> {
    String::from_utf8(BASE64_STANDARD.decode(value).ok()?).ok()
}

/// A ConfigMap with its data as a Secret would hold it.
fn with_encoded_data(mut object: Value) -> Value {
    let is_plain = object["kind"] == "ConfigMap";
    let data = object.get_mut("data").and_then(Value::as_object_mut).filter(|_| is_plain);
    for value in data.into_iter().flat_map(|data| data.values_mut()) {
        *value = BASE64_STANDARD.encode(value.as_str().unwrap_or_default()).into();
    }
    object
}

/// `again` is the Secret in another render.
fn generated_keys(
    id: &ObjectId,
    secret: &Document,
    again: Option<&Document>,
    live: &Value,
) -> Vec<Generated> {
    let first = with_encoded_data(marks::as_stored(secret));
    let again = with_encoded_data(again.map(marks::as_stored).unwrap_or_default());
    let live = with_encoded_data(live.clone());
    let generated = |(key, rendered): (&String, &Value)| {
        let (rendered, kept) = (rendered.as_str()?, live["data"][key].as_str()?);
        let again = again["data"][key].as_str();
        (rendered != kept && again != Some(rendered)).then(|| Generated {
            secret: id.clone(),
            key: key.clone(),
            rendered: rendered.into(),
            again: again.map(String::from),
            kept: kept.into(),
        })
    };
    first["data"].as_object().into_iter().flatten().filter_map(generated).collect()
}

fn replacements_of(rendered: &str, kept: &str) -> Vec<Replacement> {
    let texts = decoded(rendered).zip(decoded(kept)).filter(|(text, _)| text.len() >= SHORTEST_COPY);
    let both = texts.into_iter().flat_map(|texts| [texts, (rendered.into(), kept.into())]);
    both.map(|(rendered, kept)| Replacement { rendered, kept }).collect()
}

/// Leaves out the keys that differ only by holding a copy of another, as a URL does, so that the rest of those is
/// the chart's. Gives what to put in place of the copies.
fn without_copies(all: &mut Vec<Generated>) -> Vec<Replacement> {
    all.sort_by_key(|generated| generated.rendered.len());
    let (mut in_first, mut in_second) = (Vec::new(), Vec::new());
    all.retain(|Generated { rendered, again, kept, .. }| {
        let Some(again) = again else { return true };
        let texts = decoded(rendered).zip(decoded(again));
        if texts.is_some_and(|(first, second)| replaced(&first, &in_first) == replaced(&second, &in_second)) {
            return false;
        }
        in_first.extend(replacements_of(rendered, kept));
        in_second.extend(replacements_of(again, kept));
        true
    });
    in_first
}

fn keep_value(secret: &mut Document, Generated { key, kept, .. }: &Generated) {
    let object = secret.edit();
    match (object["stringData"].get(key), decoded(kept)) {
        (Some(_), Some(text)) => object["stringData"][key] = text.into(),
        _ => {
            object.get_mut("stringData").and_then(Value::as_object_mut).map(|plain| plain.remove(key));
            object["data"][key] = kept.as_str().into();
        }
    }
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

/// A new owner makes a revision even for the same inputs if it cannot trust the last one.
fn is_handed_over(run: &ReleaseRun<'_>) -> bool {
    run.request().is_some_and(|request| !request.predecessors.is_empty())
}

/// The live Secret, if it was kept for this release or for one that it may take over from, or is handed over.
async fn kept(run: &ReleaseRun<'_>, id: ObjectId) -> Result<Option<(ObjectId, Value)>> {
    let live = match run.target.get::<Value>(&Address::secret(&id.namespace, &id.name)).await {
        // The guards say so.
        Err(ApiError { code: 400 | 403, .. }) => None,
        found => found?,
    };
    let is_ours = |live: &Value| {
        marks::kept_by(live).is_some_and(|by| by == run.name() || run.spec().adopt)
            || is_handed_over(run) && marks::release_of(live) == Some(run.declared.release())
    };
    Ok(live.filter(is_ours).inspect(redact::register_if_secret).map(|live| (id, live)))
}

/// For a retry: gives every document the generated values of the hooks that the failed run has left. Gives whether there
/// are any.
pub async fn keep_values_of_hooks(
    rendered: &mut Rendered,
    run: &ReleaseRun<'_>,
    render: &LiveRender<'_>,
) -> Result<bool> {
    let id = |document: &Document| document.id(run.namespace());
    let mut generated = Vec::new();
    for hook in
        rendered.hooks.iter().filter(|hook| hook.is_secret_or_config_map() && !hook.hook().is_transient)
    {
        let Some(address) = run.target.address_of(hook, run.namespace()).await? else { continue };
        // The guards say why one cannot be read.
        let live = run.target.get::<Value>(&address).await.ok().flatten();
        let Some(live) = live.filter(marks::was_made_as_hook) else { continue };
        redact::register_if_secret(&live);
        let again = render.hooks_again().await;
        generated.extend(generated_keys(
            &id(hook),
            hook,
            again.iter().find(|other| id(other) == id(hook)),
            &live,
        ));
    }
    let replacements = without_copies(&mut generated);
    for document in rendered.objects.iter_mut().chain(&mut rendered.hooks) {
        replace_copies(document, &replacements);
    }
    Ok(!replacements.is_empty())
}

/// Puts the kept values into a render. A hook's own are left to the guards, which keep helm from making it anew.
/// Gives whether there is such a hook.
pub async fn keep_in(
    rendered: &mut Rendered,
    run: &ReleaseRun<'_>,
    render: &LiveRender<'_>,
    terms: &Terms,
    past: &Past,
) -> Result<bool> {
    let id = |document: &Document| document.id(run.namespace());
    let is_upgrade = terms.operation == Operation::Upgrade;
    let base =
        past.base.iter().filter(|_| !terms.is_retry && !is_handed_over(run)).flat_map(|base| &base.objects);
    let in_use: HashSet<_> = base.filter(|document| is_secret(document)).map(id).collect();
    let hooks = rendered.hooks.iter().filter(|_| !is_upgrade);
    let secrets = rendered.objects.iter().chain(hooks).filter(|document| is_secret(document)).map(id);
    let new = secrets.filter(|id| !in_use.contains(id) && helm_job_api::names::is_dns_subdomain(&id.name));
    let kept: Vec<_> = for_all(new, async |id| kept(run, id).await).await?.into_iter().flatten().collect();
    if kept.is_empty() {
        return Ok(false);
    }

    let (mut generated, mut has_kept_hook) = (Vec::new(), false);
    for (kept_id, live) in &kept {
        let is_it = |document: &&Document| id(document) == *kept_id;
        if let Some(object) = rendered.objects.iter().find(is_it) {
            generated.extend(generated_keys(
                kept_id,
                object,
                render.objects_again().await.iter().find(is_it),
                live,
            ));
        } else if let Some(hook) = rendered.hooks.iter().find(is_it) {
            has_kept_hook = true;
            generated.extend(generated_keys(
                kept_id,
                hook,
                render.hooks_again().await.iter().find(is_it),
                live,
            ));
        }
    }
    let replacements = without_copies(&mut generated);
    for object in rendered.objects.iter_mut().filter(|document| is_secret(document)) {
        let own = id(object);
        generated.iter().filter(|it| it.secret == own).for_each(|it| keep_value(object, it));
    }
    for document in rendered.objects.iter_mut().chain(&mut rendered.hooks) {
        replace_copies(document, &replacements);
    }
    Ok(has_kept_hook)
}

#[cfg(test)]
mod tests {
    use job_runner_core::testing::parse;
    use serde_json::json;

    use super::*;

    fn secret(text: &str) -> Document {
        Document::new(parse(&format!("{{apiVersion: v1, kind: Secret, metadata: {{name: it}}, {text}}}")))
    }

    #[test]
    fn generated_values_stay_with_their_copies_and_the_chart_gives_the_others() {
        let login = |password, host, more| {
            secret(&format!(
                "stringData: {{password: {password}, host: {host}, url: '{password}@{host}', {more}}}"
            ))
        };
        let live = marks::as_stored(&login("the-first-one", "old", ""));
        let mut rendered = login("the-second-one", "new", "added: random");
        let again = login("the-third-one", "new", "added: other");
        let mut generated = generated_keys(&rendered.id(""), &rendered, Some(&again), &live);
        let replacements = without_copies(&mut generated);
        generated.iter().for_each(|it| keep_value(&mut rendered, it));
        replace_copies(&mut rendered, &replacements);
        assert_eq!(rendered.value(), login("the-first-one", "new", "added: random").value());

        // With no second render every value stays, and nothing shows what is a copy.
        let mut unsure = generated_keys(&again.id(""), &again, None, &live);
        assert!(without_copies(&mut unsure).is_empty() && unsure.len() == 3);

        let encoded = |text: &str| BASE64_STANDARD.encode(text);
        let mut client = secret(&format!("data: {{url: {}}}", encoded("db://me:the-second-one@db")));
        replace_copies(&mut client, &replacements);
        assert_eq!(client.value()["data"]["url"], encoded("db://me:the-first-one@db"));
        let mut other = Document::new(json!({"args": ["--key=the-second-one", encoded("the-second-one")]}));
        replace_copies(&mut other, &replacements);
        assert_eq!(other.value()["args"], json!(["--key=the-first-one", encoded("the-first-one")]));
    }
}
