//! Partial batch responses: `{"batchItemFailures": [{"itemIdentifier": "<messageId>"}]}`.

use std::collections::HashMap;

use pattern::{Document, Kind, Value};

/// AWS's guide spells the key both ways. Ignoring the second would delete messages that their handler gave up on.
const LIST_KEYS: [&str; 2] = ["batchItemFailures", "batchItemFailure"];

/// What a successful response says about the messages of its batch.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Report {
    /// It is empty, or JSON without a failure list.
    Silent,
    /// A success for a pipe, and a failure for a mapping that expects a list.
    NotJson,
    /// The positions of the messages that failed. The others succeeded.
    Failures(Vec<usize>),
    /// The list cannot be trusted, for this reason, so the whole batch failed.
    Invalid(&'static str),
}

/// Reads the response to a batch whose messages have `ids`.
pub(super) fn read(response: &str, ids: impl Iterator<Item = String>) -> Report {
    let Ok(document) = Document::parse(response) else {
        return match response.trim_ascii() {
            "" => Report::Silent,
            // Python writes NaN, for one, and the handler still counts on its list.
            text if text.starts_with('{') && LIST_KEYS.iter().any(|key| text.contains(&format!(r#""{key}""#))) => {
                Report::Invalid("it has batchItemFailures, but is not JSON")
            }
            _ => Report::NotJson,
        };
    };
    let lists: Vec<_> = LIST_KEYS.iter().filter_map(|key| document.root().get(key)).collect();
    if lists.is_empty() {
        return Report::Silent;
    }
    if lists.iter().any(|list| !matches!(list.kind(), Kind::Array | Kind::Null)) {
        return Report::Invalid("batchItemFailures is not a list");
    }
    // A remote queue may deliver one message twice in a batch.
    let mut positions = HashMap::<String, Vec<usize>>::new();
    ids.enumerate().for_each(|(position, id)| positions.entry(id).or_default().push(position));
    let mut failures = Vec::new();
    for item in lists.into_iter().flat_map(Value::elements) {
        let Some(id) = item.get("itemIdentifier").and_then(Value::as_str).filter(|id| !id.is_empty()) else {
            return Report::Invalid("an entry of batchItemFailures has no itemIdentifier");
        };
        match positions.get_mut(&*id) {
            Some(found) => failures.append(found),
            None => return Report::Invalid("an itemIdentifier is not the messageId of a message in the batch"),
        }
    }
    Report::Failures(failures)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn report(response: &str) -> Report {
        read(response, ["a", "b", "c", "c"].into_iter().map(String::from))
    }

    fn listing(list: &str) -> Report {
        report(&format!(r#"{{"batchItemFailures": {list}}}"#))
    }

    macro_rules! rows {
        ($($name:ident: $report:expr => $expected:pat $(if $guard:expr)?,)*) => {$(
            #[test]
            fn $name() {
                let report = $report;
                assert!(matches!(&report, $expected $(if $guard)?), "{report:?}");
            }
        )*};
    }

    rows! {
        an_empty_list_fails_nothing: listing("[]") => Report::Failures(failed) if failed.is_empty(),
        a_null_list_fails_nothing: listing("null") => Report::Failures(failed) if failed.is_empty(),
        an_empty_object_is_silent: report("{}") => Report::Silent,
        no_bytes_are_silent: report("") => Report::Silent,
        null_is_silent: report("null") => Report::Silent,
        other_json_is_silent: report(r#"{"statusCode": 500}"#) => Report::Silent,
        a_list_inside_an_array_is_a_payload: report(r#"[{"batchItemFailures": 1}]"#) => Report::Silent,
        plain_text_is_not_json: report("done") => Report::NotJson,
        a_cut_off_list_is_invalid: report(r#"{"batchItemFailures": ["#) => Report::Invalid(_),
        a_list_beside_what_is_not_json_is_invalid:
            report(r#"{"mean": NaN, "batchItemFailures": [{"itemIdentifier": "a"}]}"#) => Report::Invalid(_),
        an_empty_identifier_is_invalid: listing(r#"[{"itemIdentifier": ""}]"#) => Report::Invalid(_),
        a_null_identifier_is_invalid: listing(r#"[{"itemIdentifier": null}]"#) => Report::Invalid(_),
        a_number_as_identifier_is_invalid: listing(r#"[{"itemIdentifier": 1}]"#) => Report::Invalid(_),
        a_wrong_key_is_invalid: listing(r#"[{"itemId": "a"}]"#) => Report::Invalid(_),
        an_unknown_identifier_is_invalid:
            listing(r#"[{"itemIdentifier": "a"}, {"itemIdentifier": "z"}]"#) => Report::Invalid(_),
        a_list_of_strings_is_invalid: listing(r#"["a"]"#) => Report::Invalid(_),
        an_object_for_a_list_is_invalid: listing(r#"{"itemIdentifier": "a"}"#) => Report::Invalid(_),
        only_listed_messages_fail: listing(r#"[{"itemIdentifier": "b"}]"#) => Report::Failures(failed) if *failed == [1],
        an_identifier_may_be_repeated:
            listing(r#"[{"itemIdentifier": "b"}, {"itemIdentifier": "b"}]"#) => Report::Failures(failed) if *failed == [1],
        both_copies_of_a_message_fail:
            listing(r#"[{"itemIdentifier": "c"}]"#) => Report::Failures(failed) if *failed == [2, 3],
        the_singular_key_counts:
            report(r#"{"batchItemFailure": [{"itemIdentifier": "a"}]}"#) => Report::Failures(failed) if *failed == [0],
        other_members_change_nothing:
            report(r#"{"data": [1], "batchItemFailures": []}"#) => Report::Failures(failed) if failed.is_empty(),
    }
}
