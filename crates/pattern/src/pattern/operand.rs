//! Reading a field's list of values and operators. Each refusal has AWS's words, odd ones included.

use compact_str::CompactString;

use super::error::{PatternError, Source};
use super::operator::{Anchor, Block, Operator, Scalar, Wildcard, fold_case};
use super::{Condition, Member};
use crate::document::{Kind, Value};

type Parsed<T = Operator> = Result<T, PatternError>;

const IGNORE_CASE: &str = "equals-ignore-case";
const BAD_EXCLUSION: &str = "Value of anything-but must be an array or single string/number value.";

impl Source<'_> {
    pub(super) fn condition(self, field: String, list: Value<'_>) -> Parsed<Condition> {
        let (mut operators, mut accepts_absence) = (Vec::new(), false);
        for item in self.non_empty(list)? {
            match item.kind() {
                Kind::Array => return Err(self.at(item, "Match value must be String, number, true, false, or null")),
                Kind::Object => match self.expression(item, |name, operand| self.operator(name, operand))? {
                    Some(operator) => operators.push(operator),
                    None => accepts_absence = true,
                },
                _ => operators.push(literal(item)),
            }
        }
        Ok(Condition { field, operators, accepts_absence, json: list.to_string(), alternatives: Vec::new() })
    }

    fn non_empty<'v>(self, list: Value<'v>) -> Parsed<Vec<Value<'v>>> {
        let items: Vec<_> = list.elements().collect();
        if items.is_empty() { Err(self.after(list, "Empty arrays are not allowed")) } else { Ok(items) }
    }

    /// Reads an object of exactly one member.
    fn expression<T>(self, object: Value<'_>, read: impl FnOnce(&str, Value<'_>) -> Parsed<T>) -> Parsed<T> {
        let mut members = object.members();
        let (name, operand): Member<'_> =
            members.next().ok_or_else(|| self.after(object, "Match expression name not found"))?;
        let parsed = read(&name, operand)?;
        members.next().map_or(Ok(parsed), |(_, extra)| Err(self.at(extra, "Only one key allowed in match expression")))
    }

    /// `None` stands for `{"exists": false}`, which tests no value.
    fn operator(self, name: &str, operand: Value<'_>) -> Parsed<Option<Operator>> {
        Ok(Some(match name {
            "exists" if operand.kind() != Kind::Bool => {
                return Err(self.at(operand, "exists match pattern must be either true or false."));
            }
            "exists" => return Ok((operand.written() == "true").then_some(Operator::Exists)),
            "prefix" => self.affix(Anchor::Prefix, name, operand)?,
            "suffix" => self.affix(Anchor::Suffix, name, operand)?,
            IGNORE_CASE => ignoring_case(Anchor::Whole, &self.string(name, operand)?),
            "wildcard" => self.wildcard(operand)?,
            "numeric" => self.numeric(operand)?,
            "cidr" => cidr(&self.string("prefix", operand)?).map_err(PatternError::new)?,
            "anything-but" => Operator::AnythingBut(self.exclusions(operand)?),
            _ => return Err(self.at(operand, format!("Unrecognized match type {name}"))),
        }))
    }

    fn string(self, operator: &str, operand: Value<'_>) -> Parsed<CompactString> {
        let refuse = || self.at(operand, format!("{operator} match pattern must be a string"));
        operand.as_str().map(CompactString::from).ok_or_else(refuse)
    }

    fn affix(self, anchor: Anchor, name: &str, operand: Value<'_>) -> Parsed {
        if operand.kind() != Kind::Object {
            return Ok(Operator::Text(anchor, self.string(name, operand)?));
        }
        self.expression(operand, |inner, operand| match inner {
            IGNORE_CASE => Ok(ignoring_case(anchor, &self.string(inner, operand)?)),
            _ => Err(self.at(operand, format!("Unsupported {name} pattern: {inner}"))),
        })
    }

    fn wildcard(self, operand: Value<'_>) -> Parsed {
        let text = self.string("wildcard", operand)?;
        let (mut parts, mut part) = (Vec::new(), CompactString::default());
        let mut chars = text.char_indices();
        while let Some((position, c)) = chars.next() {
            match c {
                '*' if part.is_empty() && !parts.is_empty() => {
                    return Err(self.after(operand, format!("Consecutive wildcard characters at pos {position}")));
                }
                '*' => parts.push(std::mem::take(&mut part)),
                '\\' => match chars.next() {
                    Some((_, escaped @ ('*' | '\\'))) => part.push(escaped),
                    _ => return Err(self.after(operand, format!("Invalid escape character at pos {position}"))),
                },
                _ => part.push(c),
            }
        }
        if parts.is_empty() {
            return Ok(Operator::Text(Anchor::Whole, part));
        }
        Ok(Operator::Wildcard(Box::new(Wildcard { prefix: parts.remove(0), middle: parts, suffix: part })))
    }

    fn numeric(self, list: Value<'_>) -> Parsed {
        if list.kind() != Kind::Array {
            return Err(self.at(list, "Value of numeric must be an array."));
        }
        let terms = self.non_empty(list)?;
        let (mut low, mut high, mut bottom) = (f64::NEG_INFINITY, f64::INFINITY, None);
        for (position, pair) in terms.chunks(2).enumerate() {
            let sign = pair[0].as_str();
            let refuse = |reason: &str| Err(self.after(pair[0], format!("{reason}: {}", pair[0].written())));
            let sign = match (position, sign.as_deref()) {
                (0, Some(sign @ ("=" | "<" | "<=" | ">" | ">="))) => sign,
                (0, Some(_)) => return refuse("Unrecognized numeric range operator"),
                (0, None) => return refuse("Invalid member in numeric match"),
                _ if bottom.is_none() => return Err(self.at(pair[0], "Too many elements in numeric expression")),
                (_, Some(sign @ ("<" | "<="))) => sign,
                (_, Some(_)) => return refuse("Bad numeric range operator"),
                (_, None) => return refuse("Bad value in numeric range"),
            };
            let bound = self.bound(list, sign, pair.get(1).copied())?;
            if bottom.take().is_some_and(|bottom| bottom >= bound) {
                return Err(self.after(list, "Bottom must be less than top"));
            }
            match sign {
                "=" => (low, high) = (bound, bound),
                "<" => high = bound.next_down(),
                "<=" => high = bound,
                ">" => (low, bottom) = (bound.next_up(), Some(bound)),
                _ => (low, bottom) = (bound, Some(bound)),
            }
        }
        Ok(Operator::Numeric(low..=high))
    }

    fn bound(self, list: Value<'_>, sign: &str, bound: Option<Value<'_>>) -> Parsed<f64> {
        let not_numeric = format!("Value of {} must be numeric", if sign == "=" { "equals" } else { sign });
        let bound = bound.ok_or_else(|| self.after(list, &not_numeric))?;
        if bound.kind() != Kind::Number {
            return Err(self.at(bound, not_numeric));
        }
        bound.as_f64().ok_or_else(|| self.at(bound, format!("Cannot compare number : {bound}")))
    }

    fn exclusions(self, operand: Value<'_>) -> Parsed<Vec<Operator>> {
        match operand.kind() {
            Kind::String | Kind::Number => Ok(vec![literal(operand)]),
            Kind::Object => self.expression(operand, |name, operand| self.excluded_matches(name, operand)),
            Kind::Array => self.excluded_list(operand, |item| match item.kind() {
                Kind::String | Kind::Number if operand.elements().take(1).all(|first| first.kind() == item.kind()) => {
                    Ok(literal(item))
                }
                Kind::String | Kind::Number => Err(self.at(
                    item,
                    "Inside anything but list, either all values are number or string, mixed type is not supported",
                )),
                _ => Err(self.at(item, "Inside anything but list, start|null|boolean is not supported.")),
            }),
            Kind::Null | Kind::Bool => Err(self.at(operand, BAD_EXCLUSION)),
        }
    }

    fn excluded_matches(self, name: &str, operand: Value<'_>) -> Parsed<Vec<Operator>> {
        const NOT_TEXT: &str =
            "Inside anything-but/equals-ignore-case list, number|start|null|boolean is not supported.";
        let read = |item: Value<'_>| match name {
            "wildcard" => self.wildcard(item),
            IGNORE_CASE => Ok(ignoring_case(Anchor::Whole, &item.as_str().ok_or_else(|| self.at(item, NOT_TEXT))?)),
            _ => match self.string("prefix/suffix", item)? {
                text if text.is_empty() => Err(self.after(item, "Null prefix/suffix not allowed")),
                text => Ok(Operator::Text(if name == "prefix" { Anchor::Prefix } else { Anchor::Suffix }, text)),
            },
        };
        match operand.kind() {
            _ if !["prefix", "suffix", "wildcard", IGNORE_CASE].contains(&name) => {
                Err(self.at(operand, format!("Unsupported anything-but pattern: {name}")))
            }
            Kind::Array => self.excluded_list(operand, read),
            Kind::Object | Kind::Null | Kind::Bool => Err(self.at(operand, BAD_EXCLUSION)),
            Kind::String | Kind::Number => Ok(vec![read(operand)?]),
        }
    }

    /// AWS states the position twice for a fault inside one of these lists.
    fn excluded_list(self, list: Value<'_>, read: impl Fn(Value<'_>) -> Parsed) -> Parsed<Vec<Operator>> {
        self.non_empty(list)?
            .into_iter()
            .map(|item| read(item).map_err(|error| self.at(item, error.reason())))
            .collect()
    }
}

fn literal(value: Value<'_>) -> Operator {
    match Scalar::of(value) {
        Scalar::String(text) => Operator::Text(Anchor::Whole, text.into()),
        Scalar::Number(number) => Operator::Numeric(number..=number),
        Scalar::Word(word) => Operator::Word(word.into()),
    }
}

fn ignoring_case(anchor: Anchor, text: &str) -> Operator {
    Operator::TextIgnoringCase(anchor, fold_case(text).into())
}

fn cidr(text: &str) -> Result<Operator, String> {
    let halves = text.split_once('/').filter(|(_, bits)| !bits.contains('/'));
    let (address, bits) = halves.ok_or("Malformed CIDR, one '/' required")?;
    let bits: i32 = bits.parse().map_err(|_| "Malformed CIDR, mask bits must be an integer")?;
    let address = address.parse().map_err(|_| format!("Nonstandard IP address: {address}"))?;
    let block = u8::try_from(bits).ok().and_then(|bits| Block::around(address, bits));
    Ok(Operator::Cidr(block.ok_or("Malformed CIDR, mask bits must be from 0 to the length of the address")?))
}
