//! What a health check's expressions can call and read: the libraries that Flux gives them, and an object's fields.

use std::sync::{Arc, LazyLock};

use cel::{
    Context, DeclarationError, Env, ExecutionError,
    common::{
        types::{CelBool, CelList, CelOptional, LIST_TYPE},
        value::{CowVal, Val},
    },
    extensions,
};
use serde_json::Value;

type Arguments<'b, 'v> = Vec<CowVal<'b, 'v>>;
type Outcome<'b, 'v> = Result<CowVal<'b, 'v>, ExecutionError>;

pub(super) static ENVIRONMENT: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut environment = Env::stdlib();
    for extension in
        [extensions::strings, extensions::lists, extensions::math, extensions::encoders, sets, optionals]
    {
        environment.add_extension(extension).expect("the extensions declare different functions");
    }
    environment.into()
});

fn items<'b, 'v>(list: &'b (dyn Val + 'v)) -> Vec<&'b (dyn Val + 'v)> {
    let Some(mut items) = list.as_iterable().map(|list| list.iter()) else { return Vec::new() };
    std::iter::from_fn(|| items.next()).collect()
}

/// For each item of `wanted`, whether `list` has it.
fn found_in<'v>(list: &(dyn Val + 'v), wanted: &(dyn Val + 'v)) -> Vec<bool> {
    let list = items(list);
    items(wanted).into_iter().map(|wanted| list.iter().any(|item| item.equals(wanted))).collect()
}

fn contains<'b, 'v>(lists: Arguments<'b, 'v>) -> Outcome<'b, 'v> {
    Ok(CowVal::owned(CelBool::from(!found_in(&*lists[0], &*lists[1]).contains(&false))))
}

fn intersects<'b, 'v>(lists: Arguments<'b, 'v>) -> Outcome<'b, 'v> {
    Ok(CowVal::owned(CelBool::from(found_in(&*lists[0], &*lists[1]).contains(&true))))
}

fn equivalent<'b, 'v>(lists: Arguments<'b, 'v>) -> Outcome<'b, 'v> {
    let both_ways = [found_in(&*lists[0], &*lists[1]), found_in(&*lists[1], &*lists[0])].concat();
    Ok(CowVal::owned(CelBool::from(!both_ways.contains(&false))))
}

fn sets(environment: &mut Env) -> Result<(), DeclarationError> {
    let two_lists = || vec![LIST_TYPE, LIST_TYPE];
    environment.add_overload("sets.contains", "sets.contains(list,list)", two_lists(), contains)?;
    environment.add_overload("sets.intersects", "sets.intersects(list,list)", two_lists(), intersects)?;
    environment.add_overload("sets.equivalent", "sets.equivalent(list,list)", two_lists(), equivalent)
}

fn optional<'b, 'v>(item: Option<&&(dyn Val + 'v)>) -> Outcome<'b, 'v> {
    Ok(CowVal::owned(item.map_or_else(CelOptional::none, |item| CelOptional::of(item.clone_as_boxed()))))
}

fn first<'b, 'v>(list: Arguments<'b, 'v>) -> Outcome<'b, 'v> {
    optional(items(&*list[0]).first())
}

fn last<'b, 'v>(list: Arguments<'b, 'v>) -> Outcome<'b, 'v> {
    optional(items(&*list[0]).last())
}

fn unwrap<'b, 'v>(list: Arguments<'b, 'v>) -> Outcome<'b, 'v> {
    let mut present = Vec::new();
    for item in items(&*list[0]) {
        let not_optional = || ExecutionError::function_error("unwrap", "an item is not optional");
        let item = item.downcast_ref::<CelOptional>().ok_or_else(not_optional)?;
        present.extend(item.option().map(|value| value.clone_as_boxed()));
    }
    Ok(CowVal::owned(CelList::from(present)))
}

/// What the crate lacks of cel-go's optional types.
fn optionals(environment: &mut Env) -> Result<(), DeclarationError> {
    environment.add_member_overload("first", "list.first()", LIST_TYPE, Vec::new(), first)?;
    environment.add_member_overload("last", "list.last()", LIST_TYPE, Vec::new(), last)?;
    environment.add_member_overload("unwrapOpt", "list.unwrapOpt()", LIST_TYPE, Vec::new(), unwrap)?;
    environment.add_overload("optional.unwrap", "optional.unwrap(list)", vec![LIST_TYPE], unwrap)
}

/// Numbers are CEL's `int` or `double`, as in Kubernetes. serde would make `uint`s.
fn to_cel(value: &Value) -> cel::Value {
    match value {
        Value::Null => cel::Value::Null,
        Value::Bool(holds) => (*holds).into(),
        Value::Number(number) => {
            number.as_i64().map_or_else(|| number.as_f64().unwrap_or_default().into(), Into::into)
        }
        Value::String(text) => text.as_str().into(),
        Value::Array(items) => cel::Value::List(Arc::new(items.iter().map(to_cel).collect())),
        Value::Object(fields) => {
            let fields = fields.iter().map(|(key, value)| (key.clone(), to_cel(value)));
            fields.collect::<std::collections::HashMap<_, _>>().into()
        }
    }
}

pub(super) fn context_of(object: &Value) -> Context<'static, 'static> {
    let mut context = Context::with_env(ENVIRONMENT.clone());
    for (name, field) in object.as_object().into_iter().flatten() {
        context.add_variable_from_value(name, to_cel(field));
    }
    context
}
