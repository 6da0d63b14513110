//! AWS's rules for the attributes that a sender puts on a message.

use std::borrow::Cow;

use shard::Attribute;
use wire::Error;
use wire::sqs::error::INVALID_PARAMETER_VALUE;

use super::draft::forbidden_character;

/// For a name, and for a type with its label.
const NAME_CHARS_MAX: usize = 256;
const NUMBER_DIGITS_MAX: usize = 38;
/// The powers of ten between which a number's magnitude lies.
const NUMBER_POWER_MIN: i64 = -128;
const NUMBER_POWER_MAX: i64 = 126;

pub fn check_attribute(&Attribute { name, data_type, value }: &Attribute) -> Result<(), Error> {
    let refuse = |fault: &str| Err(INVALID_PARAMETER_VALUE.with(format!("Message (user) attribute '{name}' {fault}.")));
    if let Some(fault) = name_fault(name) {
        return refuse(fault);
    }
    let base = data_type.split_once('.').map_or(data_type, |(base, _)| base);
    if !matches!(base, "String" | "Number" | "Binary") || forbidden_character(data_type).is_some() {
        return refuse("has an invalid type. You must use only the supported type prefixes: Binary, Number, String");
    }
    if data_type.chars().count() > NAME_CHARS_MAX {
        return refuse(&format!("has a type of more than {NAME_CHARS_MAX} characters"));
    }
    if value.is_empty() {
        return refuse(&format!("must contain a non-empty value of type '{base}'"));
    }
    let text = || std::str::from_utf8(value).ok();
    match base {
        "String" if text().is_none_or(|text| forbidden_character(text).is_some()) => {
            refuse("has a value with an invalid binary character")
        }
        "Number" if !text().is_some_and(is_number) => refuse(&format!(
            "must be a number of at most {NUMBER_DIGITS_MAX} digits, from 1e{NUMBER_POWER_MIN} to 1e{NUMBER_POWER_MAX} in size"
        )),
        _ => Ok(()),
    }
}

/// The value of a checked attribute as it is delivered: a number loses its leading and trailing zeros.
pub fn delivered_value<'a>(attribute: &Attribute<'a>) -> Cow<'a, [u8]> {
    let number = attribute.data_type.starts_with("Number").then(|| std::str::from_utf8(attribute.value).ok());
    number.flatten().map_or(attribute.value.into(), |number| without_spare_zeros(number).into_bytes().into())
}

fn without_spare_zeros(number: &str) -> String {
    let [sign, whole, fraction, exponent] = number_parts(number);
    let (whole, fraction) = (whole.trim_start_matches('0'), fraction.trim_end_matches('0'));
    let (whole, point) = (if whole.is_empty() { "0" } else { whole }, if fraction.is_empty() { "" } else { "." });
    [sign, whole, point, fraction, exponent].concat()
}

/// The sign, what stands before and after the point, and the exponent with its letter.
fn number_parts(text: &str) -> [&str; 4] {
    let (sign, unsigned) = text.split_at(text.starts_with(['+', '-']).into());
    let (mantissa, exponent) = unsigned.split_at(unsigned.find(['e', 'E']).unwrap_or(unsigned.len()));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    [sign, whole, fraction, exponent]
}

fn name_fault(name: &str) -> Option<&'static str> {
    let has_prefix = |prefix: &str| name.get(..prefix.len()).is_some_and(|start| start.eq_ignore_ascii_case(prefix));
    if name.chars().count() > NAME_CHARS_MAX {
        Some("has a name of more than 256 characters")
    } else if !name.chars().all(|character| character.is_alphanumeric() || matches!(character, '_' | '-' | '.')) {
        Some("has an invalid name. It can contain only letters, digits, hyphens, underscores and periods")
    } else if name.split('.').any(str::is_empty) {
        Some("has an invalid name. It cannot be empty, start or end with a period, or have two periods in a row")
    } else if has_prefix("aws.") || has_prefix("amazon.") {
        Some("has a name that starts with 'AWS.' or 'Amazon.', which are reserved for internal use")
    } else {
        None
    }
}

fn is_number(text: &str) -> bool {
    let [_, whole, fraction, exponent] = number_parts(text);
    let (digits, exponent) = ([whole, fraction].concat(), exponent.get(1..).unwrap_or("0"));
    let is_decimal = !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit());
    let Some(exponent) = exponent.parse::<i32>().ok().filter(|_| is_decimal) else { return false };
    let Some(first) = digits.find(|digit| digit != '0') else { return true };
    let (significant, power) = (digits.trim_matches('0'), i64::from(exponent) + whole.len() as i64 - first as i64 - 1);
    significant.len() <= NUMBER_DIGITS_MAX
        && ((NUMBER_POWER_MIN..NUMBER_POWER_MAX).contains(&power) || (power, significant) == (NUMBER_POWER_MAX, "1"))
}

#[test]
fn numbers_are_bounded_in_digits_and_magnitude() {
    for good in
        ["0", "-0.0", "+7", "007.50", ".5", "1e126", "-1E-128", "0.1e127", &"9".repeat(38), &format!("1{:0>99}", 0)]
    {
        assert!(is_number(good), "{good}");
    }
    for bad in
        ["", ".", "-", "1e", "NaN", "inf", "0x1", "1.2.3", " 1", "1.1e126", "9e-129", "1e9999999999", &"9".repeat(39)]
    {
        assert!(!is_number(bad), "{bad}");
    }
}

#[test]
fn a_number_loses_only_the_zeros_that_say_nothing() {
    for (given, kept) in [("-007.50", "-7.5"), ("100", "100"), ("00.00", "0"), ("0.050", "0.05"), ("10.0e10", "10e10")]
    {
        assert_eq!(without_spare_zeros(given), kept);
    }
}
