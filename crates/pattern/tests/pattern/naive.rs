//! The pattern language done the slow, obvious way, sharing nothing with the crate.
//!
//! An event becomes a list of leaves, each knowing the array elements it lies in. An alternative matches if its fields
//! can be given leaves that agree on those elements, while each field left without one has no leaf that would agree.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;

use serde_json::Value;

struct Leaf<'a> {
    field: String,
    value: &'a Value,
    /// The position taken in each enclosing array, by the array's JSON pointer.
    elements: BTreeMap<String, usize>,
}

type Alternative<'a> = BTreeMap<String, &'a [Value]>;

pub fn matches(pattern: &Value, event: &Value) -> bool {
    let mut leaves = Vec::new();
    flatten(event, "", "", &BTreeMap::new(), &mut leaves);
    let alternatives = expand(pattern, "", vec![Alternative::new()]);
    alternatives.into_iter().any(|fields| assign(&Vec::from_iter(fields), &leaves, &[], &[]))
}

fn flatten<'a>(value: &'a Value, field: &str, at: &str, elements: &BTreeMap<String, usize>, out: &mut Vec<Leaf<'a>>) {
    match value {
        Value::Object(members) => {
            for (name, member) in members {
                flatten(member, &format!("{field}.{name}"), &format!("{at}/{name}"), elements, out);
            }
        }
        Value::Array(items) => {
            for (position, item) in items.iter().enumerate() {
                let mut elements = elements.clone();
                if item.is_object() || item.is_array() {
                    elements.insert(at.to_owned(), position);
                }
                flatten(item, field, &format!("{at}/{position}"), &elements, out);
            }
        }
        _ => out.push(Leaf { field: field.to_owned(), value, elements: elements.clone() }),
    }
}

fn expand<'a>(pattern: &'a Value, field: &str, mut all: Vec<Alternative<'a>>) -> Vec<Alternative<'a>> {
    for (name, member) in pattern.as_object().unwrap() {
        match member.as_array() {
            Some(branches) if name == "$or" => {
                all = branches.iter().flat_map(|it| expand(it, field, all.clone())).collect()
            }
            Some(list) => all.iter_mut().for_each(|fields| _ = fields.insert(format!("{field}.{name}"), list)),
            None => all = expand(member, &format!("{field}.{name}"), all),
        }
    }
    all
}

fn assign(fields: &[(String, &[Value])], leaves: &[Leaf<'_>], chosen: &[&Leaf<'_>], absent: &[&str]) -> bool {
    let agrees = |leaf: &&Leaf<'_>| {
        let mut taken = chosen.iter().flat_map(|other| &other.elements);
        taken.all(|(array, position)| leaf.elements.get(array).is_none_or(|own| own == position))
    };
    let Some(((field, list), rest)) = fields.split_first() else {
        return !leaves.iter().filter(agrees).any(|leaf| absent.contains(&leaf.field.as_str()));
    };
    let fits = |leaf: &&Leaf<'_>| leaf.field == *field && list.iter().any(|test| accepts(test, leaf.value));
    leaves.iter().filter(fits).filter(agrees).any(|leaf| assign(rest, leaves, &[chosen, &[leaf]].concat(), absent))
        || list.iter().any(|test| test["exists"] == false) && assign(rest, leaves, chosen, &[absent, &[field]].concat())
}

fn accepts(test: &Value, value: &Value) -> bool {
    match test.as_object().and_then(|test| test.iter().next()) {
        Some((name, operand)) => operator_accepts(name, operand, value),
        None => test == value || test.is_number() && test.as_f64() == value.as_f64(),
    }
}

fn operator_accepts(name: &str, operand: &Value, value: &Value) -> bool {
    let list = |value: &Value| value.as_array().cloned().unwrap_or_else(|| vec![value.clone()]);
    match (name, operand, value) {
        ("exists", ..) => operand == true,
        ("anything-but", Value::Object(inner), _) => {
            !inner.iter().any(|(name, items)| list(items).iter().any(|item| operator_accepts(name, item, value)))
        }
        ("anything-but", ..) => !list(operand).iter().any(|item| accepts(item, value)),
        ("numeric", Value::Array(terms), Value::Number(number)) => terms.chunks(2).all(|term| {
            let order = number.as_f64().partial_cmp(&term[1].as_f64()).unwrap();
            term[0].as_str().unwrap().contains(['<', '=', '>'][(order as isize + 1) as usize])
        }),
        (_, Value::Object(inner), Value::String(text)) => {
            let lower = inner["equals-ignore-case"].as_str().unwrap().to_lowercase();
            operator_accepts(name, &lower.into(), &text.to_lowercase().into())
        }
        (_, Value::String(operand), Value::String(text)) => match name {
            "prefix" => text.starts_with(operand),
            "suffix" => text.ends_with(operand),
            "wildcard" => glob(operand.as_bytes(), text.as_bytes()),
            "cidr" => {
                let (base, bits) = operand.split_once('/').unwrap();
                let binary =
                    |text: &str| text.parse().ok().map(|address: Ipv4Addr| format!("{:032b}", address.to_bits()));
                binary(text).is_some_and(|digits| digits.starts_with(&binary(base).unwrap()[..bits.parse().unwrap()]))
            }
            _ => text.to_lowercase() == operand.to_lowercase(),
        },
        _ => false,
    }
}

fn glob(wildcard: &[u8], text: &[u8]) -> bool {
    match wildcard.split_first() {
        None => text.is_empty(),
        Some((b'*', rest)) => (0..=text.len()).any(|skip| glob(rest, &text[skip..])),
        Some((byte, rest)) => text.first() == Some(byte) && glob(rest, &text[1..]),
    }
}
