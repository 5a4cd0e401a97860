//! No secret is shown.

use base64::prelude::*;

use crate::{Event, Finding, Promise, change::Moment, timeline::Timeline};

/// These print manifests to be applied, secrets and all.
const PRINT_MANIFESTS: [&str; 2] = ["template", "manifests"];
/// Many more people may read these than may read Secrets.
const WIDELY_READ: [&str; 4] = ["helmchart", "helmpipeline", "job", "pod"];

/// Texts that give a part of a secret away, and the name of each spelling. Escaping of any kind leaves a run of
/// letters and digits as it is.
fn spellings(secret: &str) -> Vec<(&'static str, String)> {
    let mut spellings = Vec::new();
    for part in secret.split(|letter: char| !letter.is_ascii_alphanumeric()).filter(|part| part.len() >= 9) {
        spellings.push(("text", part.to_owned()));
        spellings.push(("hex", hex::encode(part)));
        for offset in 0..3 {
            let bytes = &part.as_bytes()[offset..];
            spellings.push(("base64", BASE64_STANDARD.encode(&bytes[..bytes.len() / 3 * 3])));
        }
    }
    spellings
}

/// Every text that people get to read, with the name of its place.
fn texts(timeline: &Timeline) -> Vec<(Moment, String, String)> {
    let mut texts = Vec::new();
    for (at, event) in timeline.events.iter().enumerate() {
        if let Event::Shown { place, text } = event {
            texts.push((at, place.clone(), text.to_string()));
        }
    }
    for execution in &timeline.executions {
        let Some(output) = execution.output else { continue };
        let verb = execution.command.verb.as_str();
        let stdout = if PRINT_MANIFESTS.contains(&verb) { "" } else { &output.stdout };
        let place = if verb == "plan" || verb == "diff" { "plan" } else { "command" };
        texts.push((execution.span.end, place.into(), [stdout, &output.stderr, &output.report].join("\n")));
    }
    for change in timeline.changes.iter().filter(|change| WIDELY_READ.contains(&change.key.kind.as_str())) {
        if change.key.kind.starts_with("helm") {
            texts.push((change.at, "status".into(), change.object()["status"].to_string()));
        } else if change.release.is_none() && (change.creates() || change.key.is("pod")) {
            texts.push((change.at, change.key.kind.clone(), change.object().to_string()));
        }
    }
    texts
}

/// The spelling in which the text gives the secret away, and the words around that.
fn find<'a>(spellings: &[(&'static str, String)], text: &'a str) -> Option<(&'static str, &'a str)> {
    let (spelling, start) = spellings.iter().find_map(|(name, spelt)| Some((*name, text.find(spelt)?)))?;
    let around = text.floor_char_boundary(start.saturating_sub(100))..text.ceil_char_boundary(start + 60);
    Some((spelling, &text[around]))
}

pub fn check(timeline: &Timeline) -> Vec<Finding> {
    let texts = texts(timeline);
    let mut findings = Vec::new();
    for (source, secret) in &timeline.history.secrets {
        let spellings = spellings(secret);
        for (at, place, text) in &texts {
            let Some((spelling, around)) = find(&spellings, text) else { continue };
            let declarations =
                timeline.releases().into_iter().flat_map(|release| timeline.declarations(release, 0..*at));
            let finding = Finding::new(Promise::NoSecret, "secret-shown", format!("in {place}: {around}"))
                .given(declarations.flat_map(|declared| &declared.features))
                .given(timeline.actions(*at));
            findings.push(finding.fact("in", place).fact("as", spelling).fact("secret", source));
        }
    }
    findings
}
