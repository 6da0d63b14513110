//! Conditions, and the assertions of the `Rules` section.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::intrinsics::{Scope, arguments};
use crate::mistake::{At, Result, wrong};
use crate::value::{children, flag, intrinsic, text, texts};

/// The CDK adds it to see that its tools are deployed in the account. Nothing here needs them.
const CDK_RULE: &str = "CheckBootstrapVersion";

impl Scope<'_> {
    pub fn condition(&mut self, name: &str) -> Result<bool> {
        match (self.conditions.get(name), self.declared_conditions.get(name)) {
            (Some(Some(verdict)), _) => Ok(*verdict),
            (Some(None), _) => wrong(format!("the condition {name} depends on itself")),
            (None, None) => wrong(format!("there is no condition {name}")),
            (None, Some(test)) => {
                let test = test.clone();
                self.conditions.insert(name.into(), None);
                let verdict = self.holds(&test)?;
                self.conditions.insert(name.into(), Some(verdict));
                Ok(verdict)
            }
        }
    }

    /// Whether a resource or an output is wanted.
    pub fn admits(&mut self, declaration: &Value) -> Result<bool> {
        declaration.get("Condition").map_or(Ok(true), |name| self.condition(&text(name)?)).at("Condition")
    }

    /// What an `Fn::If` chooses.
    pub fn branch<'v>(&mut self, argument: &'v Value) -> Result<&'v Value> {
        let [name, yes, no] = arguments(argument)?;
        Ok(if self.condition(&text(name)?)? { yes } else { no })
    }

    /// Replaces each `Fn::If` with its choice, so that what it did not choose is nobody's dependency.
    pub fn prune(&mut self, value: &mut Value) -> Result<()> {
        while let Some(("Fn::If", argument)) = intrinsic(value) {
            *value = self.branch(argument).at("Fn::If")?.clone();
        }
        match value {
            Value::Array(items) => {
                items.iter_mut().enumerate().try_for_each(|(index, item)| self.prune(item).at(index))
            }
            Value::Object(members) => members.iter_mut().try_for_each(|(name, value)| self.prune(value).at(name)),
            _ => Ok(()),
        }
    }

    pub fn check_rules(&mut self, rules: &Value) -> Result<()> {
        for (name, rule) in children(rules).filter(|(name, _)| name != CDK_RULE) {
            if !rule.get("RuleCondition").map_or(Ok(true), |test| self.holds(test)).under(&[&name, "RuleCondition"])? {
                continue;
            }
            for (index, assertion) in children(&rule["Assertions"]) {
                let path = [&name, "Assertions", &index];
                if !self.holds(&assertion["Assert"]).under(&path)? {
                    return wrong(assertion["AssertDescription"].as_str().unwrap_or("does not hold")).under(&path);
                }
            }
        }
        Ok(())
    }

    fn holds(&mut self, test: &Value) -> Result<bool> {
        self.deeper(|scope| match (intrinsic(test), test.get("Condition")) {
            (Some((name, argument)), _) => scope.test(test, name, argument).at(name),
            (None, Some(name)) => scope.condition(&text(name)?),
            (None, None) => flag(test),
        })
    }

    fn test(&mut self, whole: &Value, name: &str, argument: &Value) -> Result<bool> {
        match name {
            "Fn::Not" => self.holds(&arguments::<1>(argument)?[0]).map(|verdict| !verdict),
            "Fn::And" | "Fn::Or" => {
                let each = children(argument).map(|(index, test)| self.holds(test).at(index));
                let verdicts = each.collect::<Result<Vec<_>>>()?;
                Ok(if name == "Fn::Or" { verdicts.contains(&true) } else { !verdicts.contains(&false) })
            }
            "Fn::Equals" | "Fn::Contains" | "Fn::EachMemberEquals" | "Fn::EachMemberIn" => {
                let [left, right] = arguments(argument)?;
                let (left, right) = (texts(self.value(left).at(0)?)?, texts(self.value(right).at(1)?)?);
                Ok(match name {
                    "Fn::Equals" => left == right,
                    "Fn::Contains" => BTreeSet::from_iter(right).is_subset(&BTreeSet::from_iter(left)),
                    _ => BTreeSet::from_iter(left).is_subset(&BTreeSet::from_iter(right)),
                })
            }
            _ => flag(&self.value(whole)?),
        }
    }
}
