//! One test of one key in a statement's `Condition`.

use super::{Principal, Request, Selector, Truth, wildcard};

/// Keys that a request carries whenever they apply. If any other key is missing, its value is unknown.
const KNOWN_KEYS: [&str; 8] = [
    "aws:PrincipalAccount",
    "aws:PrincipalArn",
    "aws:PrincipalOrgID",
    "aws:PrincipalServiceName",
    "aws:SecureTransport",
    "aws:SourceAccount",
    "aws:SourceArn",
    "aws:SourceOwner",
];

#[derive(Clone, Debug, PartialEq)]
pub struct Condition {
    key: String,
    key_is_known: bool,
    operator: Operator,
    values: Selector<String>,
    /// Every one of the key's values must pass, so a missing key passes.
    for_all: bool,
    if_exists: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Operator {
    Arn,
    Equals,
    EqualsIgnoringCase,
    Like,
    Null,
    Unknown,
}

impl Condition {
    pub fn new(operator: &str, key: &str, values: Vec<String>) -> Self {
        let (quantifier, name) = operator.split_once(':').unwrap_or(("", operator));
        let (name, if_exists) = name.strip_suffix("IfExists").map_or((name, false), |name| (name, true));
        let negated = name.contains("Not");
        let operator = match name {
            _ if !matches!(quantifier, "" | "ForAllValues" | "ForAnyValue") => Operator::Unknown,
            "ArnEquals" | "ArnLike" | "ArnNotEquals" | "ArnNotLike" => Operator::Arn,
            "StringEquals" | "StringNotEquals" => Operator::Equals,
            "StringEqualsIgnoreCase" | "StringNotEqualsIgnoreCase" | "Bool" => Operator::EqualsIgnoringCase,
            "StringLike" | "StringNotLike" => Operator::Like,
            "Null" => Operator::Null,
            _ => Operator::Unknown,
        };
        Self {
            key: key.into(),
            key_is_known: KNOWN_KEYS.iter().any(|known| known.eq_ignore_ascii_case(key)),
            operator,
            values: Selector { items: values, negated },
            for_all: quantifier == "ForAllValues" || (quantifier.is_empty() && negated),
            if_exists,
        }
    }

    pub(super) fn holds(&self, request: &Request) -> Truth {
        let of_principal = match request.principal {
            Principal::Aws { account, arn } => {
                [Some(("aws:PrincipalAccount", account)), Some(("aws:PrincipalArn", arn))]
            }
            Principal::Service(name) => [Some(("aws:PrincipalServiceName", name)), None],
        };
        let context = request.context.iter().copied().chain(of_principal.into_iter().flatten());
        let mut actuals =
            context.filter(|(key, _)| key.eq_ignore_ascii_case(&self.key)).map(|(_, value)| value).peekable();
        let missing = actuals.peek().is_none();
        let test: fn(&str, &str) -> bool = match self.operator {
            _ if missing && !self.key_is_known => return Truth::Unknown,
            Operator::Unknown => return Truth::Unknown,
            Operator::Null => {
                return self.values.selects(|value| (value.eq_ignore_ascii_case("true") == missing).into());
            }
            _ if missing && self.if_exists => return Truth::Yes,
            Operator::Arn => wildcard::matches_arn,
            Operator::Equals => str::eq,
            Operator::EqualsIgnoringCase => str::eq_ignore_ascii_case,
            Operator::Like => wildcard::matches,
        };
        let outcomes = actuals.map(|actual| self.values.selects(|value| Truth::of(value, |value| test(value, actual))));
        if self.for_all { outcomes.fold(Truth::Yes, Truth::min) } else { outcomes.fold(Truth::No, Truth::max) }
    }
}
