use base64::prelude::*;

use super::{Promise::NoSecret, *};

#[test]
fn a_password_shows_in_any_spelling() {
    let in_base64 = |start: &str| ("base64", BASE64_STANDARD.encode(format!("{start}{PASSWORD}")));
    let spelt = [
        ("text", PASSWORD.replace(" @/&", "+%40%2F%26")),
        ("text", PASSWORD[..12].to_owned()),
        ("hex", hex::encode(PASSWORD)),
        in_base64(""),
        in_base64("x"),
        in_base64("xy"),
    ];
    for (spelling, text) in spelt {
        breaks(NoSecret, &format!("secret-shown as:{spelling} in:log secret:values"), |script, broken| {
            let text = format!("é db://app:{}@db é", if broken { &text } else { "***" });
            script.note(Event::Shown { place: "log".into(), text });
        });
    }
}

#[test]
fn a_plan_may_not_show_what_template_does() {
    breaks(NoSecret, "secret-shown as:text in:plan secret:values", |script, broken| {
        script.command(if broken { "diff" } else { "template" }, &json!({"diff": PASSWORD}), |_| ());
    });
}

#[test]
fn status_may_not_show_what_the_spec_holds() {
    breaks(NoSecret, "secret-shown as:text in:status secret:values", |script, broken| {
        script.chart("a", json!({if broken { "status" } else { "spec" }: {"text": PASSWORD}}));
    });
}
