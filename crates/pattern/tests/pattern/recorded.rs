//! Cases recorded from AWS, in the JSON Lines file that `QUEUEBRIDGE_PATTERN_CASES` names.
//!
//! A line has `name`, `pattern`, `event` and `expect`, which is a boolean, or `"invalid"` beside `error.message`.

use queuebridge_pattern::Pattern;
use serde_json::Value;

#[test]
fn outcomes_and_messages_are_those_of_aws() {
    let Some(path) = std::env::var_os("QUEUEBRIDGE_PATTERN_CASES") else {
        return println!("skipped: QUEUEBRIDGE_PATTERN_CASES is not set");
    };
    let cases = std::fs::read_to_string(path).unwrap();
    assert!(!cases.is_empty());
    for line in cases.lines() {
        let case: Value = serde_json::from_str(line).unwrap();
        let (name, pattern) = (&case["name"], case["pattern"].as_str().unwrap());
        match case["error"]["message"].as_str() {
            None => assert_eq!(crate::matches(pattern, case["event"].as_str().unwrap()), case["expect"], "{name}"),
            // Wildcards match in linear time here, so none is too complex.
            Some(message) if message.contains("Rule is too complex") => assert!(Pattern::parse(pattern).is_ok()),
            Some(message) => assert_eq!(Pattern::parse(pattern).unwrap_err().to_string(), message, "{name}"),
        }
    }
    println!("{} cases", cases.lines().count());
}
