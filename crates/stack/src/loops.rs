//! `Fn::ForEach`, which repeats members of a mapping.

use serde_json::Value;

use crate::intrinsics::{Scope, arguments};
use crate::mistake::{At, Result, wrong};
use crate::value::{Members, intrinsic, members, text, texts, weight};

impl Scope<'_> {
    pub fn unroll(&mut self, value: Value) -> Result<Value> {
        match value {
            Value::Array(items) => {
                items.into_iter().enumerate().map(|(index, item)| self.unroll(item).at(index)).collect()
            }
            Value::Object(given) => {
                let mut unrolled = Members::new();
                given.into_iter().try_for_each(|(name, value)| self.add(&mut unrolled, name, value))?;
                Ok(unrolled.into())
            }
            scalar => Ok(scalar),
        }
    }

    fn add(&mut self, unrolled: &mut Members, name: String, value: Value) -> Result<()> {
        if name.starts_with("Fn::ForEach::") {
            return self.repeat(unrolled, &value).at(name);
        }
        let value = self.unroll(value).at(&name)?;
        unrolled.insert(name.clone(), value).map_or(Ok(()), |_| wrong(format!("{name} is given twice")))
    }

    fn repeat(&mut self, unrolled: &mut Members, argument: &Value) -> Result<()> {
        let [variable, collection, body] = arguments(argument)?;
        let variable = text(variable).at(0)?;
        for item in texts(self.value(collection).at(1)?).at(1)? {
            self.budget.spend(weight(body))?;
            for (name, value) in members(self.bound(body, &variable, &item)?).at(2)? {
                self.add(unrolled, name, value)?;
            }
        }
        Ok(())
    }

    /// `body`, with `item` for each mention of `variable`.
    fn bound(&mut self, body: &Value, variable: &str, item: &str) -> Result<Value> {
        match body {
            _ if intrinsic(body).is_some_and(|(name, target)| name == "Ref" && target == variable) => {
                self.budget.spend(item.len()).map(|()| item.into())
            }
            Value::Array(items) => items.iter().map(|one| self.bound(one, variable, item)).collect(),
            Value::Object(members) => {
                let each = members.iter().map(|(name, value)| {
                    Ok((self.bound_text(name, variable, item)?, self.bound(value, variable, item)?))
                });
                each.collect()
            }
            Value::String(text) => self.bound_text(text, variable, item).map(Value::from),
            scalar => Ok(scalar.clone()),
        }
    }

    /// `&{Name}` keeps only the item's letters and digits.
    fn bound_text(&mut self, text: &str, variable: &str, item: &str) -> Result<String> {
        if !text.contains('{') {
            return Ok(text.into());
        }
        let mention = format!("{{{variable}}}");
        self.budget.spend(mention.len() + (1 + text.matches(&mention).count()) * item.len())?;
        let letters: String = item.chars().filter(char::is_ascii_alphanumeric).collect();
        let pieces: Vec<_> =
            text.split(&format!("${mention}")).map(|one| one.replace(&format!("&{mention}"), &letters)).collect();
        Ok(pieces.join(item))
    }
}
