//! `healthChecks`: CEL over an object's top-level fields, with the meaning of Flux's `healthCheckExprs`.

use std::sync::Arc;

use cel::{ExecutionError, Program};
use helm_job_api::{
    chart::HealthCheck,
    duration,
    health::{BEHIND, Health, has_old_condition, in_its_words, is_behind},
    report::cut_middle,
};
use serde_json::Value;
use tokio::sync::oneshot;

use super::{
    compiling::{compile, constant_value},
    environment::context_of,
};
use crate::{
    Failure, Result,
    formats::manifest::{Document, each, text_at},
    limits, redact,
};

/// The parser and the interpreter recurse, so each gets a thread with this much stack.
const STACK_BYTES: usize = 256 << 20;

#[derive(Clone, Copy, strum::Display)]
#[strum(serialize_all = "camelCase")]
enum Question {
    InProgress,
    Failed,
    Current,
}

struct Check {
    declared: HealthCheck,
    /// In the order in which they are asked, each with its text.
    programs: Vec<(Question, String, Program)>,
}

#[derive(Default)]
pub struct Checks(Vec<Arc<Check>>);

/// `Err` if the work panics or takes too long. The thread is then left to end with the process.
async fn apart<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T, String> {
    let (sender, answer) = oneshot::channel();
    let thread = std::thread::Builder::new().stack_size(STACK_BYTES);
    thread.spawn(move || drop(sender.send(work()))).map_err(|error| format!("cannot be run: {error}"))?;
    match tokio::time::timeout(limits::EXPRESSION_TIME, answer).await {
        Ok(answer) => answer.map_err(|_| "is more than the interpreter can take".into()),
        Err(_) => {
            Err(format!("takes longer than the limit of {}", duration::format(limits::EXPRESSION_TIME)))
        }
    }
}

/// Refuses one by which no object could ever be healthy.
fn compile_for(question: Question, source: &str) -> Result<Program, String> {
    let program = compile(source)?;
    match (constant_value(&program), question) {
        (Some(false), Question::Current) => Err("is never true".into()),
        (Some(true), Question::InProgress | Question::Failed) => Err("is always true".into()),
        _ => Ok(program),
    }
}

/// What a custom resource says of itself: a condition that tells of trouble, or else its status.
fn own_account(object: &Value) -> &Value {
    let is_trouble = |it: &&Value| {
        let is_bad_if_true = ["Stalled", "Failed", "Degraded", "Error"].contains(&text_at(it, "/type"));
        is_bad_if_true == (it["status"] == "True")
    };
    let mut conditions: Vec<_> = each(&object["status"]["conditions"]).filter(is_trouble).collect();
    conditions.sort_by_key(|it| (it["type"] != "Ready", it["status"] != "True"));
    conditions
        .first()
        .copied()
        .filter(|it| it["type"] == "Ready" || object["status"]["message"].is_null())
        .unwrap_or(&object["status"])
}

impl Check {
    fn judge(&self, object: &Value) -> Health {
        if is_behind(object) {
            return Health::Pending(BEHIND.into());
        }
        let context = context_of(object);
        let said = |state: &str| match object["status"]["phase"].as_str() {
            Some(phase) => in_its_words(&format!("{state}, in phase {phase}"), own_account(object)),
            None => in_its_words(state, own_account(object)),
        };
        for (question, text, program) in &self.programs {
            let is_read = |kind: &str| text.split(['\'', '"']).any(|literal| literal == kind);
            return match (program.execute(&context), question) {
                (Ok(cel::Value::Bool(false)), _) => continue,
                (Ok(cel::Value::Bool(true)), _) if has_old_condition(object, is_read) => {
                    Health::Pending(BEHIND.into())
                }
                (Ok(cel::Value::Bool(true)), Question::InProgress) => Health::Pending(said("is in progress")),
                (Ok(cel::Value::Bool(true)), Question::Failed) => Health::Failed(said("has failed")),
                (Ok(cel::Value::Bool(true)), Question::Current) => Health::Healthy,
                (Ok(_), _) => Health::Failed(format!(
                    "has a health check whose `{question}` gives neither true nor false"
                )),
                // Its controller may not have written that field yet.
                (Err(ExecutionError::NoSuchKey(name) | ExecutionError::UndeclaredReference(name)), _) => {
                    Health::Pending(said(&format!(
                        "has no `{name}`, which its health check `{question}` reads"
                    )))
                }
                (Err(error), _) => {
                    let error = cut_middle(&redact::text(&error.to_string()), 200);
                    Health::Pending(format!("has a health check whose `{question}` fails: {error}"))
                }
            };
        }
        Health::Pending(said("does not pass its health check"))
    }
}

impl Checks {
    pub async fn compile(checks: &[HealthCheck]) -> Result<Self> {
        let mut compiled = Vec::new();
        for (index, check) in checks.iter().enumerate() {
            let mut programs = Vec::new();
            let sources = [
                (Question::InProgress, &check.in_progress),
                (Question::Failed, &check.failed),
                (Question::Current, &check.current),
            ];
            for (question, source) in sources.into_iter().filter(|(_, source)| !source.trim().is_empty()) {
                let (field, source) = (format!("spec.healthChecks[{index}].{question}"), source.clone());
                if source.len() as u64 > limits::EXPRESSION_BYTES {
                    return Err(Failure::invalid(
                        limits::exceeded(field, limits::EXPRESSION_BYTES),
                        "shorten it",
                    ));
                }
                let hint = "correct the expression; it is CEL over the object's top-level fields, as in status.phase == 'Running'";
                let text = source.clone();
                let program = apart(move || compile_for(question, &source)).await.flatten();
                programs.push((
                    question,
                    text,
                    program.map_err(|problem| Failure::invalid(format!("{field} {problem}"), hint))?,
                ));
            }
            compiled.push(Arc::new(Check { declared: check.clone(), programs }));
        }
        // One for a kind comes before that for its whole group.
        compiled.sort_by_key(|check| check.declared.kind.is_empty());
        Ok(Self(compiled))
    }

    pub fn cover(&self, document: &Document) -> bool {
        self.0.iter().any(|check| check.declared.is_for(document.group(), document.kind()))
    }

    /// `None` if no check is for the object's kind.
    pub(super) async fn judge(&self, object: &Value) -> Option<Health> {
        let group = text_at(object, "/apiVersion").split_once('/').map_or("", |(group, _)| group);
        let check =
            self.0.iter().find(|check| check.declared.is_for(group, text_at(object, "/kind")))?.clone();
        let object = object.clone();
        let judged = apart(move || check.judge(&object)).await;
        Some(judged.unwrap_or_else(|problem| Health::Failed(format!("has a health check that {problem}"))))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    async fn checks(in_progress: &str, failed: &str, current: &str) -> Result<Checks> {
        let [in_progress, failed, current] = [in_progress, failed, current].map(String::from);
        Checks::compile(&[HealthCheck {
            api_version: "db.io/v1".into(),
            kind: "Database".into(),
            current,
            in_progress,
            failed,
        }])
        .await
    }

    fn database(status: Value) -> Value {
        json!({"apiVersion": "db.io/v2", "kind": "Database", "metadata": {"generation": 2}, "spec": {"size": 3}, "status": status})
    }

    #[tokio::test]
    async fn the_first_true_expression_decides_once_the_controller_has_caught_up() {
        let checks =
            checks("has(status.busy)", "status.phase == 'Failed'", "status.phase != 'New'").await.unwrap();
        let trouble = json!([{"type": "Synced", "status": "True"}, {"type": "Ready", "status": "False", "reason": "Disk", "message": "full"}]);
        for (status, expected) in [
            (json!({"phase": "Running"}), "Healthy"),
            (json!({"phase": "Running", "observedGeneration": 1}), "Pending(\"has a change"),
            (json!({"phase": "Failed", "busy": true}), "Pending(\"is in progress"),
            (
                json!({"phase": "Failed", "conditions": trouble}),
                "Failed(\"has failed, in phase Failed: Disk: full",
            ),
            (
                json!({"phase": "New", "message": "soon"}),
                "Pending(\"does not pass its health check, in phase New: soon",
            ),
            (json!({}), "Pending(\"has no `phase`, which its health check `failed` reads"),
        ] {
            let found = format!("{:?}", checks.judge(&database(status)).await.unwrap());
            assert!(found.starts_with(expected), "{found} is not {expected}");
        }
        assert_eq!(checks.judge(&json!({"apiVersion": "other.io/v1", "kind": "Database"})).await, None);
    }

    #[tokio::test]
    async fn expressions_as_people_write_them_hold() {
        let object = database(
            json!({"ready": 3, "load": 0.5, "conditions": [{"type": "Ready", "status": "True", "observedGeneration": 2}]}),
        );
        for current in [
            "status.conditions.filter(e, e.type == 'Ready').all(e, e.observedGeneration == metadata.generation && e.status == 'True')",
            "status.conditions.exists(c, c.type in ['Ready'] && c.status.lowerAscii() == \"true\")",
            "status.ready - 1 >= spec.size / 2 && status.load < 1",
            "status.?missing.orValue('x').startsWith('x') && size(status.conditions) > 0",
            "sets.contains(kind.split('a'), ['D']) && sets.intersects([1, 2], [2.0]) && !sets.equivalent([1], [1, 2])",
            "status.conditions.first().orValue({}).type == 'Ready' && !status.conditions.slice(0, 0).last().hasValue()",
            "optional.unwrap([status.?ready, status.?missing]) == [3] && [status.?missing].unwrapOpt() == []",
            "type(status.ready) == int && '%s'.format([kind]).size() == 8 && base64.encode(bytes(kind)) != ''",
            "!has(status.error) ? kind.matches('^Data') : false",
            "timestamp('2020-01-01T00:00:00Z') + duration('1h') > timestamp('2020-01-01T00:00:00Z')\n",
        ] {
            let checks = checks("", "", current).await.unwrap();
            assert_eq!(checks.judge(&object).await, Some(Health::Healthy), "{current}");
        }
    }

    #[tokio::test]
    async fn a_bad_expression_is_refused_with_its_field() {
        let (deep, long) = (format!("{}true{}", "(".repeat(2000), ")".repeat(2000)), "a".repeat(5000));
        for (failed, expected) in [
            ("status.phase ==", "is not CEL at 1:"),
            ("status.phase = 'x'", "is not CEL at 1:"),
            ("status.phase.beginsWith('x')", "calls `beginsWith`"),
            ("'Running'", "gives neither"),
            ("size(status.conditions)", "gives neither"),
            ("status.ready + 1", "gives neither"),
            ("status.?ready", "gives neither"),
            ("status.ready ? 'a' : 'b'", "gives neither"),
            ("status.ready && status.phase.trim()", "has a condition that gives neither"),
            ("size(status.conditions) == '1'", "compares a number with a text"),
            ("status.phase.startsWith(1)", "calls `startsWith` with a number"),
            ("set.contains([kind], ['a'])", "calls `contains` with 2 arguments"),
            ("status.phase.startsWith()", "calls `startsWith` with 0 arguments"),
            ("status.conditions.exists(c, d.type.beginsWith('x'))", "calls `beginsWith`"),
            ("self.status.ready", "reads `self`"),
            ("status.phase == Running", "reads `Running`"),
            ("status.ready > 1 + 'a'", "has a part that always fails"),
            ("status.phase.matches('(')", "has a part that always fails"),
            ("status.ready || true", "is always true"),
            (&deep, "is not CEL"),
            (&long, "is larger than the limit"),
        ] {
            let failure = checks("", failed, "true").await.err().expect(failed);
            assert!(
                failure.message.starts_with(&format!("spec.healthChecks[0].failed {expected}")),
                "{}",
                failure.message
            );
        }
    }

    #[tokio::test]
    async fn a_check_with_no_kind_is_for_the_kinds_that_have_none() {
        let check = |kind: &str, current: &str| HealthCheck {
            api_version: "db.io/v1".into(),
            kind: kind.into(),
            current: current.into(),
            ..HealthCheck::default()
        };
        let both = Checks::compile(&[check("", "spec.size == 0"), check("Database", "spec.size == 3")])
            .await
            .unwrap();
        assert_eq!(both.judge(&database(json!({}))).await, Some(Health::Healthy));
        let backup = json!({"apiVersion": "db.io/v1", "kind": "Backup", "spec": {"size": 3}});
        assert!(matches!(both.judge(&backup).await, Some(Health::Pending(_))));
        let never = Checks::compile(&[check("", "has(status.ready) && false")]).await.err().unwrap();
        assert_eq!(never.message, "spec.healthChecks[0].current is never true");
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(64))]

        #[test]
        fn any_text_is_compiled_or_refused_as_invalid(source in "(status|[.(\\[{}\\])?!'\"é,:+-]|has|all|x|1|==| ){1,12}") {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
            if let Err(failure) = runtime.block_on(checks("", "", &source)) {
                prop_assert!(failure.message.starts_with("spec.healthChecks[0].current "), "{}", failure.message);
            }
        }
    }
}
