//! Compiling an expression, and refusing one that no object could satisfy. An object's fields have no known types, so
//! this goes by what the text alone shows.

use cel::{
    ExecutionError, Program,
    common::ast::{CallExpr, EntryExpr, Expr, IdedExpr, operators},
};
use helm_job_api::report::cut_middle;
use serde_json::Value;

use super::environment::{ENVIRONMENT, context_of};

const LIBRARIES: [&str; 6] = ["optional", "math", "lists", "strings", "base64", "sets"];
/// What other users of CEL call the object.
const NO_FIELDS: [&str; 5] = ["self", "obj", "object", "oldSelf", "this"];
/// A value of each type, to try a function with.
const SAMPLES: [&str; 10] = [
    "''",
    "1",
    "[]",
    "1.0",
    "b''",
    "{}",
    "true",
    "optional.none()",
    "duration('1s')",
    "timestamp('2020-01-01T00:00:00Z')",
];

fn evaluate(expression: &IdedExpr) -> Result<cel::Value, ExecutionError> {
    context_of(&Value::Null).resolve(expression)
}

/// `None` if it depends on the object.
pub(super) fn constant_value(program: &Program) -> Option<bool> {
    match evaluate(program.expression()) {
        Ok(cel::Value::Bool(holds)) => Some(holds),
        _ => None,
    }
}

fn parts(expression: &IdedExpr) -> Vec<&IdedExpr> {
    match &expression.expr {
        Expr::Call(call) => call.target.as_deref().into_iter().chain(&call.args).collect(),
        Expr::Comprehension(it) => {
            vec![&it.iter_range, &it.accu_init, &it.loop_cond, &it.loop_step, &it.result]
        }
        Expr::List(list) => list.elements.iter().collect(),
        Expr::Map(map) => {
            let pairs = map.entries.iter().filter_map(|entry| match &entry.expr {
                EntryExpr::MapEntry(pair) => Some([&pair.key, &pair.value]),
                EntryExpr::StructField(_) => None,
            });
            pairs.flatten().collect()
        }
        Expr::Select(select) => vec![&select.operand],
        _ => Vec::new(),
    }
}

fn library_of(call: &CallExpr) -> Option<&str> {
    let Expr::Ident(name) = &call.target.as_ref()?.expr else { return None };
    LIBRARIES.into_iter().find(|library| library == name)
}

/// The crate has no list of its functions, so this tries the call with arguments of each type.
fn check_call(call: &CallExpr) -> Result<(), String> {
    let (name, count) = (&call.func_name, call.args.len());
    if !name.starts_with(char::is_alphabetic) || name.contains('@') {
        return Ok(());
    }
    let targets = match (library_of(call), &call.target) {
        (Some(library), _) => vec![format!("{library}.")],
        (None, Some(_)) => SAMPLES.map(|sample| format!("({sample}).")).into(),
        (None, None) => vec![String::new()],
    };
    // No function has more than two types of arguments, and the second is a number.
    let arguments = |sample: &'static str| {
        (0..=count).map(move |alike| [vec![sample; count - alike], vec!["1"; alike]].concat().join(","))
    };
    let mut is_declared = false;
    for target in &targets {
        for arguments in SAMPLES.into_iter().flat_map(arguments).take(if count == 0 { 1 } else { 50 }) {
            let Ok(program) = ENVIRONMENT.compile(&format!("{target}{name}({arguments})")) else { continue };
            match evaluate(program.expression()) {
                Err(ExecutionError::UndeclaredReference(_)) => {}
                Err(ExecutionError::NoSuchOverload(_) | ExecutionError::InvalidArgumentCount { .. }) => {
                    is_declared = true
                }
                _ => return Ok(()),
            }
        }
    }
    Err(match is_declared {
        true => format!("calls `{name}` with {count} arguments, and it cannot be called so"),
        false => format!("calls `{name}`, which is not a function"),
    })
}

/// Gives whether it reads a variable. `bound` are those of the macros around it.
fn check(expression: &IdedExpr, bound: &[&str]) -> Result<bool, String> {
    let (mut bound, mut reads) = (bound.to_vec(), false);
    match &expression.expr {
        Expr::Ident(name) if bound.contains(&name.as_str()) => return Ok(true),
        Expr::Ident(name) if NO_FIELDS.contains(&name.as_str()) || name.starts_with(char::is_uppercase) => {
            return Err(format!("reads `{name}`, which is no field of an object"));
        }
        Expr::Ident(_) => return Ok(true),
        Expr::Comprehension(it) => {
            bound.extend([&it.iter_var, &it.accu_var].into_iter().chain(&it.iter_var2).map(String::as_str))
        }
        Expr::Call(call) => check_call(call).and_then(|()| check_types(call))?,
        _ => {}
    }
    for part in parts(expression) {
        reads |= check(part, &bound)?;
    }
    let tried = match &expression.expr {
        Expr::Call(call) if call.func_name == "matches" && reads => {
            // Whether a pattern compiles does not depend on the text.
            let Some(pattern @ IdedExpr { expr: Expr::Literal(_), .. }) = call.args.last() else {
                return Ok(true);
            };
            let call = CallExpr {
                target: Some(pattern.clone().into()),
                args: vec![pattern.clone()],
                ..call.clone()
            };
            evaluate(&IdedExpr { expr: Expr::Call(call), id: expression.id })
        }
        Expr::Call(_) if !reads => evaluate(expression),
        _ => return Ok(reads),
    };
    tried
        .map(|_| reads)
        .map_err(|error| format!("has a part that always fails: {}", cut_middle(&error.to_string(), 200)))
}

#[derive(Clone, Copy, PartialEq)]
enum Type {
    Boolean,
    Number,
    Text,
    Other,
}

/// `None` if it depends on the object. A sum is `Other`, as it may be a number, a text or a list.
fn type_of(expression: &IdedExpr) -> Option<Type> {
    use operators::*;
    match &expression.expr {
        Expr::Call(call) => match call.func_name.as_str() {
            CONDITIONAL => type_of(&call.args[1]).filter(|it| type_of(&call.args[2]) == Some(*it)),
            MULTIPLY | DIVIDE | MODULO | NEGATE | "size" | "int" | "uint" | "double" | "indexOf"
            | "lastIndexOf" => Some(Type::Number),
            "string" | "join" | "lowerAscii" | "upperAscii" | "trim" | "replace" | "substring" | "charAt"
            | "format" => Some(Type::Text),
            ADD | SUBSTRACT | OPT_SELECT | OPT_INDEX | "first" | "last" | "or" | "split" | "timestamp"
            | "duration" => Some(Type::Other),
            _ => None,
        },
        // As `filter` and `map` make.
        Expr::Comprehension(it) if matches!(it.accu_init.expr, Expr::List(_)) => Some(Type::Other),
        Expr::List(_) | Expr::Map(_) => Some(Type::Other),
        _ => None,
    }
    .or_else(|| {
        Some(match evaluate(expression).ok()? {
            cel::Value::Bool(_) => Type::Boolean,
            cel::Value::Int(_) | cel::Value::UInt(_) | cel::Value::Float(_) => Type::Number,
            cel::Value::String(_) => Type::Text,
            _ => Type::Other,
        })
    })
}

fn is_no_boolean(expression: &IdedExpr) -> bool {
    type_of(expression).is_some_and(|it| it != Type::Boolean)
}

fn check_types(call: &CallExpr) -> Result<(), String> {
    use operators::*;
    let has = |wanted| call.args.iter().any(|it| type_of(it) == Some(wanted));
    match call.func_name.as_str() {
        LOGICAL_AND | LOGICAL_OR | LOGICAL_NOT if call.args.iter().any(is_no_boolean) => {
            Err("has a condition that gives neither true nor false".into())
        }
        EQUALS | LESS | LESS_EQUALS | GREATER | GREATER_EQUALS if has(Type::Number) && has(Type::Text) => {
            Err("compares a number with a text".into())
        }
        name @ ("startsWith" | "endsWith" | "contains" | "matches") if has(Type::Number) => {
            Err(format!("calls `{name}` with a number, and it takes a text"))
        }
        _ => Ok(()),
    }
}

/// An error follows the name of the expression's field.
pub(super) fn compile(source: &str) -> Result<Program, String> {
    let program = ENVIRONMENT.compile(source).map_err(|errors| match errors.errors.first() {
        Some(error) => {
            format!("is not CEL at {}:{}: {}", error.pos.0, error.pos.1, cut_middle(&error.msg, 200))
        }
        None => "is not CEL".into(),
    })?;
    check(program.expression(), &[])?;
    if is_no_boolean(program.expression()) { Err("gives neither true nor false".into()) } else { Ok(program) }
}
