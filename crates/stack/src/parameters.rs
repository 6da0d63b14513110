//! The values of a template's parameters. A message never quotes one.

use std::collections::BTreeMap;

use regex::Regex;
use serde_json::Value;

use crate::mistake::{At, Result, wrong};
use crate::value::{flag, known_members, members, text, texts};

const SETTINGS: &str = "AllowedPattern AllowedValues ConstraintDescription Default Description MaxLength MaxValue \
                        MinLength MinValue NoEcho Type";
/// AWS's limit. Each may have a pattern to compile.
const PARAMETERS_MAX: usize = 200;

pub struct Parameter {
    /// `None` for one that AWS would look up in Parameter Store. It is missed only if it is used.
    pub value: Option<Value>,
    pub is_secret: bool,
}

/// Whether the name is that of a dynamic reference, without its braces.
pub fn is_dynamic(name: &str) -> bool {
    name.starts_with("resolve:")
}

pub fn resolve(declared: &Value, given: &BTreeMap<String, String>) -> Result<BTreeMap<String, Parameter>> {
    let declared = members(declared.clone())?;
    if declared.len() > PARAMETERS_MAX {
        return wrong(format!("a template can have at most {PARAMETERS_MAX} parameters"));
    }
    if let Some(name) = given.keys().find(|name| !declared.contains_key(*name) && !is_dynamic(name)) {
        return wrong(format!("the template has no parameter {name}"));
    }
    let one = |(name, declaration): (String, Value)| {
        parameter(&name, declaration, given.get(&name)).at(&name).map(|parameter| (name, parameter))
    };
    declared.into_iter().map(one).collect()
}

fn parameter(name: &str, declaration: Value, given: Option<&String>) -> Result<Parameter> {
    let declaration = Value::from(known_members(declaration, SETTINGS)?);
    let (kind, is_secret) = (text(&declaration["Type"]).at("Type")?, flag(&declaration["NoEcho"]).at("NoEcho")?);
    let is_list = kind.contains("List<") || kind.contains("CommaDelimitedList");
    if !is_list && !kind.starts_with("AWS::") && kind != "String" && kind != "Number" {
        return wrong("must be String, Number, CommaDelimitedList, a List<...> or an AWS:: type").at("Type");
    }
    let whole = match (given, &declaration["Default"]) {
        (Some(given), _) => given.clone(),
        _ if kind.starts_with("AWS::SSM::Parameter::Value") => return Ok(Parameter { value: None, is_secret }),
        (None, Value::Null) => return wrong(format!("has no default: give it with --parameter {name}=VALUE")),
        (None, default) => texts(default.clone()).at("Default")?.join(","),
    };
    let values: Vec<_> = if is_list { whole.split(',').map(str::trim).collect() } else { vec![&*whole] };
    check(&declaration, kind.contains("Number"), &values)?;
    Ok(Parameter { value: Some(if is_list { values.into() } else { whole.into() }), is_secret })
}

fn check(declaration: &Value, is_number: bool, values: &[&str]) -> Result<()> {
    let require = |setting: &str, holds: bool| {
        let advice = declaration["ConstraintDescription"].as_str().map(|advice| format!(": {advice}"));
        if holds { Ok(()) } else { wrong(format!("the value does not fit{}", advice.unwrap_or_default())).at(setting) }
    };
    let number = |text: &str| text.parse::<f64>().ok().filter(|number| number.is_finite());
    require("Type", !is_number || values.iter().all(|value| number(value).is_some()))?;
    let allowed = texts(declaration["AllowedValues"].clone()).at("AllowedValues")?;
    let allowed: std::collections::BTreeSet<_> = allowed.iter().map(String::as_str).collect();
    require("AllowedValues", allowed.is_empty() || values.iter().all(|value| allowed.contains(value)))?;
    for setting in ["MinLength", "MaxLength", "MinValue", "MaxValue"] {
        let Some(bound) = declaration.get(setting) else { continue };
        let Some(bound) = number(&text(bound).at(setting)?) else { return wrong("must be a number").at(setting) };
        let measure =
            |value: &&str| if setting.ends_with("Value") { number(value) } else { Some(value.chars().count() as f64) };
        let is_within = |measure| if setting.starts_with("Min") { measure >= bound } else { measure <= bound };
        require(setting, values.iter().filter_map(measure).all(is_within))?;
    }
    // AWS's patterns are Java's. One that looks around cannot be checked here, and is no fault of the value.
    let pattern =
        declaration["AllowedPattern"].as_str().and_then(|pattern| Regex::new(&format!("^(?:{pattern})$")).ok());
    require("AllowedPattern", pattern.is_none_or(|pattern| values.iter().all(|value| pattern.is_match(value))))
}
