//! Putting variables into a manifest after it is parsed, so that a value stays one scalar whatever it holds.

use helm_job_api::json::{Json, ListBuilder, MapBuilder, Node};
use job_runner_core::formats::{
    pointer,
    yaml::{self, UNQUOTED},
};
use serde_json::Value;

use super::variables::{Expanded, Problem, Variables};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Treatment {
    /// Its `$` are its own.
    Keep,
    Text,
    /// Text that is YAML. Variables go into its scalars.
    Yaml,
    /// A number or a boolean, with or without quotes.
    Typed,
    /// Without quotes, a variable may be a number or a boolean.
    Free,
}

/// How the scalar at a path is treated.
pub(super) type Rule<'a> = &'a dyn Fn(&[String]) -> Treatment;

/// With the JSON pointer of the scalar.
pub(super) type Misplaced = (String, Problem);

/// For a HelmChart or HelmPipeline with this schema.
pub(super) fn in_resource(path: &[String], schema: &Value) -> Treatment {
    let path: Vec<_> = path.iter().map(String::as_str).collect();
    let in_spec = match &path[..] {
        ["spec", "pipeline", _, rest @ ..] | ["spec", "defaults", rest @ ..] | ["spec", rest @ ..] | rest => {
            rest
        }
    };
    match in_spec {
        ["preInstall" | "postInstall" | "preUninstall" | "postUninstall"]
        | ["export", "template"]
        | ["metadata", "annotations", "kubectl.kubernetes.io/last-applied-configuration"]
        | ["status", ..] => return Treatment::Keep,
        // An argument is mostly a script, as after `sh -c`.
        ["postRenderers", _, "exec", "command", index] if *index != "0" => return Treatment::Keep,
        ["helmValuesYAML"]
        | ["postRenderers", _, "patches", _, "patch"]
        | ["postRenderers", _, "imageLock", "inline"] => {
            return Treatment::Yaml;
        }
        ["helmValues", ..] => return Treatment::Free,
        _ => {}
    }
    let field = path.iter().fold(schema, |node, step| node.get("items").unwrap_or(&node["properties"][step]));
    if field["type"] == "integer" || field["type"] == "boolean" { Treatment::Typed } else { Treatment::Text }
}

/// A boolean as `--set` reads it, or a number that would be written the same way again. So `0755`, `1.10` and `no`
/// stay what they are.
fn as_typed(text: &str) -> Option<Value> {
    if let Ok(holds) = text.to_ascii_lowercase().parse::<bool>() {
        return Some(holds.into());
    }
    let value = yaml::resolve(text).ok().filter(Value::is_number)?;
    let is_exact = value.as_f64().is_none_or(|number| number.abs() < 2f64.powi(53));
    (is_exact && Json::from(&value).as_str() == text).then_some(value)
}

struct Walk<'a> {
    variables: &'a Variables,
    rule: Rule<'a>,
    path: Vec<String>,
}

impl Walk<'_> {
    fn in_yaml(&self, text: &str) -> Result<String, Problem> {
        let documents = yaml::load_with_placeholders("its text", text.as_bytes())
            .map_err(|failure| Problem { variable: String::new(), failure: failure.into() })?;
        let write = |document: &yaml::Located| {
            let substituted = substitute(self.variables, document.json.node(), &|_| Treatment::Free);
            Ok(yaml::to_string(&substituted.map_err(|(_, problem)| problem)?.node().to_value()))
        };
        Ok(documents.iter().map(write).collect::<Result<Vec<_>, _>>()?.join("---\n"))
    }

    fn scalar(&self, marked: &str, treatment: Treatment) -> Result<Value, Problem> {
        let text = marked.strip_prefix(UNQUOTED).unwrap_or(marked);
        match treatment {
            Treatment::Keep => Ok(text.into()),
            Treatment::Yaml => self.in_yaml(text).map(Into::into),
            _ => {
                let Expanded { text: value, is_quoted } = self.variables.expand(text)?;
                let is_bare = marked != text
                    && !is_quoted
                    && text.ends_with('}')
                    && !text.contains("}${")
                    && !text.contains("}.");
                let may_be_typed = treatment == Treatment::Typed || treatment != Treatment::Text && is_bare;
                Ok(as_typed(&value).filter(|_| may_be_typed).unwrap_or(value.into()))
            }
        }
    }

    fn placed(&self, problem: Problem) -> Misplaced {
        (self.path.iter().fold(String::new(), |pointer, step| pointer::child(&pointer, step)), problem)
    }

    fn below(&mut self, step: String, node: Node) -> Result<Json, Misplaced> {
        self.path.push(step);
        let result = self.node(node);
        self.path.pop();
        result
    }

    fn node(&mut self, node: Node) -> Result<Json, Misplaced> {
        if !node.as_str().contains("${") {
            return Ok(Json::of_part(node));
        }
        if let Some(text) = node.to_text() {
            let value =
                self.scalar(&text, (self.rule)(&self.path)).map_err(|problem| self.placed(problem))?;
            return Ok(Json::from(&value));
        }
        let (mut list, mut map) = (ListBuilder::default(), MapBuilder::default());
        for (index, item) in node.items().enumerate() {
            list.push(&self.below(index.to_string(), item)?);
        }
        for (key, child) in node.fields() {
            let treatment =
                if (self.rule)(&self.path) == Treatment::Keep { Treatment::Keep } else { Treatment::Text };
            let key = self.scalar(&key, treatment).map_err(|problem| self.placed(problem))?;
            let key = key.as_str().unwrap_or_default();
            map.insert(key, &self.below(key.into(), child)?);
        }
        Ok(if node.is_list() { list.finish() } else { map.finish() })
    }
}

/// `object` is from [`yaml::load_with_placeholders`].
pub(super) fn substitute(variables: &Variables, object: Node, rule: Rule) -> Result<Json, Misplaced> {
    Walk { variables, rule, path: Vec::new() }.node(object)
}

#[cfg(test)]
mod tests {
    use helm_job_api::{HelmPipeline, crd};
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn step(text: &str, value: &str) -> Value {
        let manifest = format!("spec:\n  pipeline:\n  - {}", text.replace('\n', "\n    "));
        let document = yaml::load_with_placeholders("f", manifest.as_bytes()).unwrap().remove(0);
        let (variables, schema) =
            (Variables::load(&[], &[format!("V={value}")]).unwrap(), crd::schema::<HelmPipeline>());
        let done = substitute(&variables, document.json.node(), &|path| in_resource(path, &schema)).unwrap();
        done.node().to_value()["spec"]["pipeline"][0].take()
    }

    #[test]
    fn each_field_gets_the_type_that_it_needs_and_scripts_keep_their_own() {
        let text = "chart: {version: ${V}}\nretries: '${V}'\npreInstall: ${V} $${V}\nexport: {template: '${W}'}\n\
                    helmValues: {bare: ${V}, quoted: '${V}', joined: ${V}.${V}, ${V}: 1, flag: ${W:-true}}";
        let expected = json!({
            "chart": {"version": "3"}, "retries": 3, "preInstall": "${V} $${V}", "export": {"template": "${W}"},
            "helmValues": {"bare": 3, "quoted": "3", "joined": "3.3", "3": 1, "flag": true},
        });
        assert_eq!(step(text, "3"), expected);
        for text in ["0755", "1.10", "no", "null", "", "1e3", "12345678901234567890"] {
            assert_eq!(step("helmValues: {a: ${V}}", text)["helmValues"]["a"], text);
        }
        for (text, expected) in [("False", false), ("FALSE", false), ("True", true)] {
            let done = step("helmValues: {a: ${V}, b: '${V}'}\nwait: ${V}", text);
            assert_eq!(done, json!({"helmValues": {"a": expected, "b": text}, "wait": expected}));
        }
    }

    proptest! {
        #![proptest_config(job_runner_core::testing::seeded(64))]

        #[test]
        fn a_value_stays_one_scalar(value in "(a|: |\n|\"|'| #|\\{|\\}|\\$|- |\\[|,|&|\\*|\\\\|---){1,8}") {
            let done = step("helmValues: {a: ${V}, b: \"x${V}\"}\nhelmValuesYAML: |\n  a: ${V}\n  b: x${V}", &value);
            let expected = json!({"a": value, "b": format!("x{value}")});
            prop_assert_eq!(&done["helmValues"], &expected);
            prop_assert_eq!(yaml::documents(done["helmValuesYAML"].as_str().unwrap()).unwrap(), [expected]);
        }
    }
}
