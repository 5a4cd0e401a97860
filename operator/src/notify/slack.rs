//! `{"text": ...}`, for Slack and the chats that take its webhooks. Nothing that a chart or a tenant wrote becomes a
//! mention, a link or markup in any of them.

use std::collections::BTreeMap;

use helm_job_api::{
    notice::NoticeKind,
    text::{abridged, one_line, plain},
};
use serde_json::{Value, json};

use crate::context::deliveries::Message;

/// In a longer batch, each has one line.
const MOST_IN_FULL: usize = 5;
const LINE_LENGTH: usize = 120;
/// It shows as nothing, and ends whatever a chat would take for an address or a name.
const BREAK: char = '\u{200b}';

/// Text to stand between backticks. Slack finds links and mentions even there.
fn inert(text: &str) -> String {
    let (mut safe, mut rest) = (String::new(), text.chars().peekable());
    while let Some(character) = rest.next() {
        let next = rest.peek().copied().unwrap_or(' ');
        match character {
            '&' => safe.push_str("&amp;"),
            '<' => safe.push_str("&lt;"),
            '>' => safe.push_str("&gt;"),
            '`' => safe.push('\''),
            other => safe.push(other),
        }
        let may_start_link = character == ':' && next == '/' || character == '.' && next.is_alphabetic();
        safe.extend(
            (may_start_link || ['@', '#', '!'].contains(&character) && !next.is_whitespace())
                .then_some(BREAK),
        );
    }
    safe
}

fn code(text: &str) -> String {
    format!("`{}`", inert(&one_line(text)))
}

/// A name such as `web.io` would be a link. A shell reads the quoted dot as any other, so this can still be pasted.
fn command(text: &str) -> String {
    code(&text.replace('.', "'.'"))
}

fn state(kind: NoticeKind) -> &'static str {
    match kind {
        NoticeKind::AwaitingApproval => "awaiting approval",
        NoticeKind::Deployed => "deployed",
        NoticeKind::Failed => "failed",
        NoticeKind::Unhealthy => "unhealthy",
        NoticeKind::Drifted => "drifted",
        NoticeKind::Halted => "halted",
        NoticeKind::Recovered => "recovered",
    }
}

fn heading(Message { key, notice, .. }: &Message) -> String {
    let step = Some(&notice.step).filter(|it| !it.is_empty()).map(|step| format!(", step {}", code(step)));
    let problem = notice.problem.map(|problem| format!(", no longer {}", state(problem)));
    let approval = notice.approval.as_ref().map(|it| format!(", approved by {}", code(&it.approver())));
    let details = String::from_iter([step, problem, approval].into_iter().flatten());
    format!("*{}*: {}{details} ({})", state(notice.kind), code(&key.to_string()), code(&notice.reason))
}

fn in_full(message: &Message) -> String {
    let (text, next) = (inert(&plain(&message.notice.message)), command(&message.notice.command));
    format!("{}\n```\n{text}\n```\nNext: {next}", heading(message))
}

fn in_brief(message: &Message) -> String {
    let first = abridged(message.notice.message.lines().next().unwrap_or_default(), LINE_LENGTH);
    format!("{} {} Next: {}", heading(message), code(&first), command(&message.notice.command))
}

pub fn body(messages: &[Message]) -> (&'static str, Value) {
    let mut counts = BTreeMap::<_, usize>::new();
    messages.iter().for_each(|message| *counts.entry(state(message.notice.kind)).or_default() += 1);
    let counts = Vec::from_iter(counts.iter().map(|(state, count)| format!("{count} {state}"))).join(", ");
    let text = match messages.len() > MOST_IN_FULL {
        true => format!("{counts}\n{}", Vec::from_iter(messages.iter().map(in_brief)).join("\n")),
        false => Vec::from_iter(messages.iter().map(in_full)).join("\n\n"),
    };
    ("application/json; charset=utf-8", json!({"text": text}))
}

#[cfg(test)]
mod tests {
    use helm_job_api::{approval::ApprovalInfo, notice::Notice};
    use proptest::prelude::*;

    use super::*;
    use crate::model::names::Key;

    fn message(name: &str, text: &str) -> Message {
        let notice = Notice {
            kind: NoticeKind::Failed,
            step: text.into(),
            reason: text.into(),
            message: text.into(),
            command: format!("job-runner logs {name} -n shop --failed"),
            approval: Some(ApprovalInfo { by: text.into(), ..ApprovalInfo::default() }),
            ..Notice::default()
        };
        Message { is_of_pipeline: false, key: Key::new("shop", name), uid: String::new(), notice }
    }

    #[test]
    fn a_message_has_the_cause_and_a_command_that_can_be_pasted() {
        let mut failed = message("web.io", "");
        (failed.notice.reason, failed.notice.message, failed.notice.approval) =
            ("NotReady".into(), "a < b".into(), None);
        assert_eq!(
            body(&[failed]).1["text"],
            "*failed*: `shop/web.\u{200b}io` (`NotReady`)\n```\na &lt; b\n```\nNext: `job-runner logs web'.'io -n shop --failed`"
        );
    }

    proptest! {
        #![proptest_config(crate::fixtures::seeded(256))]

        #[test]
        fn no_text_becomes_a_mention_a_link_or_markup(
            text in "(<!channel>|<@U1>|@here|#general|https://|www|\\.com|\\[a\\]\\(b\\)|`|```|\\*|\n|<|>|&|a){1,12}",
            count in 1..8usize,
        ) {
            let sent = body(&vec![message("web.com", &text); count]).1["text"].as_str().unwrap().to_owned();
            for active in ["<", ">", "@here", "#general", "!channel", "://", ".com"] {
                prop_assert!(!sent.contains(active), "{} in {}", active, sent);
            }
            let outside_code: String = sent.replace("```", "`").split('`').step_by(2).collect();
            prop_assert!(!outside_code.replace("*failed*", "").contains(['*', '[', '&', '@']), "{}", sent);
        }
    }
}
