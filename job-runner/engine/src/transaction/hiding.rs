//! Helm runs delete hooks only in an uninstall, which also deletes every object at once. To have it run the hooks of one
//! event and nothing else, the rest of the record is hidden from it, in a way that any later run can undo.

use job_runner_core::{formats::manifest::text_at, record::Body};
use serde_json::Value;

const LINE_PREFIX: &str = Body::HIDDEN_LINE;

/// Before the name of an event. Helm passes over one that it does not know.
const EVENT_PREFIX: &str = "hidden-";

fn events(body: &mut Value) -> impl Iterator<Item = &mut String> {
    let hooks = body.get_mut("hooks").and_then(Value::as_array_mut).into_iter().flatten();
    let events = hooks.filter_map(|hook| hook.get_mut("events")?.as_array_mut()).flatten();
    events.filter_map(|event| if let Value::String(name) = event { Some(name) } else { None })
}

/// YAML ends a comment at any of these.
fn is_line_break(character: char) -> bool {
    ['\n', '\r', '\u{85}', '\u{2028}', '\u{2029}'].contains(&character)
}

/// Hides the objects, and the hooks of one event.
pub(super) fn hide(body: &mut Value, event: &str) {
    let lines = text_at(body, "/manifest").split_inclusive(is_line_break);
    let hidden: String = ["\n"].into_iter().chain(lines).flat_map(|line| [LINE_PREFIX, line]).collect();
    body["manifest"] = hidden.into();
    events(body).filter(|name| *name == event).for_each(|name| name.insert_str(0, EVENT_PREFIX));
}

/// Gives a record back exactly what it had. One that is not hidden stays as it is.
pub(super) fn reveal(body: &mut Value) {
    let Some(hidden) =
        text_at(body, "/manifest").strip_prefix(LINE_PREFIX).and_then(|it| it.strip_prefix('\n'))
    else {
        return;
    };
    let lines = hidden.split_inclusive(is_line_break);
    body["manifest"] =
        String::from_iter(lines.map(|line| line.strip_prefix(LINE_PREFIX).unwrap_or(line))).into();
    events(body).for_each(|name| *name = name.strip_prefix(EVENT_PREFIX).unwrap_or(name).to_owned());
}

#[cfg(test)]
mod tests {
    use job_runner_core::formats::manifest;
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    proptest! {
        #![proptest_config(job_runner_core::testing::seeded(256))]

        #[test]
        fn a_hidden_record_has_no_object_and_comes_back_as_it_was(
            manifest in "(---|kind: A|#hidden |a: \\||  |\n|\r|\u{85}|\u{2028}){0,12}",
        ) {
            let original = json!({"manifest": manifest, "hooks": [{"events": ["pre-delete", "post-delete"]}]});
            let mut body = original.clone();
            hide(&mut body, "post-delete");
            prop_assert!(manifest::parse(text_at(&body, "/manifest")).unwrap().is_empty());
            prop_assert_eq!(&body["hooks"][0]["events"], &json!(["pre-delete", "hidden-post-delete"]));
            reveal(&mut body);
            prop_assert_eq!(body, original);
        }
    }
}
