//! Patterns in which `*` is any text and `?` is any one character.

use crate::arn;

pub fn matches(pattern: &str, text: &str) -> bool {
    matches_by(pattern, text, |expected, actual| expected == actual)
}

pub fn matches_ignoring_case(pattern: &str, text: &str) -> bool {
    matches_by(pattern, text, |expected, actual| expected.eq_ignore_ascii_case(&actual))
}

/// Field by field, so that a star in the region cannot reach into the resource to find another account's id.
pub fn matches_arn(pattern: &str, text: &str) -> bool {
    match (arn::fields(pattern), arn::fields(text)) {
        (Some(patterns), Some(fields)) => {
            patterns.into_iter().zip(fields).all(|(pattern, field)| matches(pattern, field))
        }
        _ => matches(pattern, text),
    }
}

/// Only the latest star is ever retried, so the time is at most the product of the two lengths.
fn matches_by(pattern: &str, text: &str, equal: impl Fn(char, char) -> bool) -> bool {
    let (mut pattern, mut text) = (pattern.chars(), text.chars());
    let mut star = None;
    loop {
        let expected = pattern.next();
        if expected == Some('*') {
            star = Some((pattern.clone(), text.clone()));
            continue;
        }
        match (expected, text.next(), &mut star) {
            (expected, None, _) => return expected.is_none(),
            (Some(expected), Some(actual), _) if expected == '?' || equal(expected, actual) => {}
            (_, _, Some((after_star, unconsumed))) => {
                unconsumed.next();
                (pattern, text) = (after_star.clone(), unconsumed.clone());
            }
            (_, _, None) => return false,
        }
    }
}
