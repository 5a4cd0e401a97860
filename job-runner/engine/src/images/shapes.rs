//! What in a manifest's text and keys speaks of an image.

use serde_json::{Map, Value};

use crate::registry::Reference;

/// Whether a key, a variable or a flag is for an image, as `sidecarImage`, `CSI_IMAGE` and `--image=` are.
pub fn names_image(name: &str) -> bool {
    const ENDS: [&str; 6] = ["image", "images", "imagename", "imageref", "imagereference", "img"];
    let end = name[name.floor_char_boundary(name.len().saturating_sub(24))..].chars();
    let end = end.filter(char::is_ascii_alphanumeric).collect::<String>().to_ascii_lowercase();
    ENDS.iter().any(|known| end.ends_with(known))
}

/// A reference, unless it is the name of a picture.
pub fn reference(text: &str) -> Option<Reference> {
    const PICTURES: [&str; 7] = [".png", ".jpg", ".jpeg", ".gif", ".svg", ".ico", ".webp"];
    let may_be_one =
        text.len() < 512 && text.contains([':', '/']) && !PICTURES.iter().any(|end| text.ends_with(end));
    may_be_one.then(|| Reference::parse(text)).flatten()
}

pub fn has_version(reference: &Reference) -> bool {
    reference.tag.is_some() || reference.digest.is_some()
}

/// For text that nothing else marks as an image, among such as `kube-system/dns:53` and `text/html:a`.
pub fn is_telling(text: &str, reference: &Reference) -> bool {
    let Some((first, _)) = text.split_once('/') else { return false };
    let has_digit = |tag: &str| tag.contains(|c: char| c.is_ascii_digit());
    reference.tag.as_deref().is_some_and(|tag| {
        tag == "latest"
            || first.contains(':')
            || first.contains('.') && reference.repository.contains('/')
            || has_digit(tag) && (first.contains('.') || tag.contains('.') || tag.starts_with('v'))
    }) && reference.repository.contains(|c: char| c.is_ascii_alphabetic())
}

/// Whether a reference between these two texts is whole, and is not where a build is pushed to.
pub fn stands_alone(before: &str, after: &str) -> bool {
    let lead = before.trim_end_matches(['=', ' ', '"', '\'']);
    let is_target = ["destination", " push", "--tag", " -t"].iter().any(|word| lead.ends_with(word));
    let goes_on = after
        .trim_start_matches(['"', '\''])
        .starts_with(|c: char| c.is_ascii_alphanumeric() || "${%+*-_.".contains(c));
    !(is_target || goes_on || before.ends_with([')', '}']))
}

fn scalar(value: &Value) -> Option<String> {
    let text = value.as_str().map(String::from).or_else(|| value.as_number().map(ToString::to_string));
    text.filter(|text| !text.is_empty())
}

/// Whether a map has a field from which a controller may take the version of an image that has none.
pub fn gives_version(fields: &Map<String, Value>) -> bool {
    let is_for_version = |key: &str| {
        ["version", "Version", "VERSION", "tag", "Tag", "TAG"].iter().any(|end| key.ends_with(end))
            && key != "apiVersion"
            || ["digest", "sha", "sha256"].contains(&key)
    };
    fields.iter().any(|(key, value)| is_for_version(key) && scalar(value).is_some())
}

/// The image that a map gives in parts, such as `{registry, repository, tag}`, unless it has a digest too.
pub fn joined(fields: &Map<String, Value>, is_named: bool) -> Option<String> {
    let first_of = |keys: &[&str]| keys.iter().find_map(|key| scalar(fields.get(*key)?));
    let repository = first_of(if is_named { &["repository", "repo", "name"] } else { &["repository"] })?;
    let (tag, name) = (first_of(&["tag", "version"]), first_of(&["image"]));
    let is_image = is_named && (tag.is_some() || repository.contains('/'))
        || repository.contains('/') && (fields.contains_key("tag") || tag.is_some() && name.is_some());
    let path =
        Vec::from_iter([first_of(&["registry"]), Some(repository), name].into_iter().flatten()).join("/");
    let text = Vec::from_iter([Some(path), tag].into_iter().flatten()).join(":");
    let lacks_digest = first_of(&["digest", "sha", "sha256"]).is_none() && reference(&text)?.digest.is_none();
    (is_image && lacks_digest).then_some(text)
}

/// Whether such a map has an empty field for a digest, and so says how to pin it. Any other field may be part of the name.
pub fn takes_digest(fields: &Map<String, Value>) -> bool {
    let is_known = |key: &String| {
        ["registry", "repository", "tag", "digest"].contains(&key.as_str())
            || key.to_lowercase().contains("pull")
    };
    fields.get("digest").is_some_and(|digest| digest == "") && fields.keys().all(is_known)
}

pub fn set_digest(fields: &mut Map<String, Value>, old: &Reference, new: Reference) {
    if new.name() != old.name() {
        let has_registry = fields.get("registry").is_some_and(|registry| scalar(registry).is_some());
        fields.insert(
            "repository".into(),
            if has_registry { new.repository.clone() } else { new.name() }.into(),
        );
        fields.extend(has_registry.then(|| ("registry".into(), new.host.into())));
    }
    fields.extend(new.digest.map(|digest| ("digest".into(), digest.into())));
}
