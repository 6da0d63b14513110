use queuebridge_pattern::{Document, MAX_PATTERN_CHARS, Pattern};

use crate::matches;

fn reason(pattern: &str) -> String {
    Pattern::parse(pattern).unwrap_err().reason().lines().next().unwrap().to_owned()
}

fn explain(pattern: &str, event: &str) -> Vec<String> {
    let misses = Pattern::parse(pattern).unwrap().explain(Document::parse(event).unwrap().root());
    misses.iter().map(ToString::to_string).collect()
}

#[test]
fn operators_accept_and_refuse() {
    for (list, accepted, refused) in [
        (r#""red""#, r#"["blue", "r\u0065d"]"#, r#"{"red": "red"}"#),
        ("300", "3e2", r#""300""#),
        ("0", "-0.0", "1e-999"),
        ("null", "null", "[]"),
        ("9007199254740993", "9007199254740993", "9007199254740992"),
        (r#"{"numeric": [">", 0]}"#, "0.30000000000000004", "9007199254740993"),
        (r#"{"numeric": [">", 0, "<=", 5]}"#, "5", "0"),
        (r#"{"equals-ignore-case": "οδός"}"#, r#""ΟΔΌΣ""#, r#""ΟΔΌ""#),
        (r#"{"wildcard": "a\\**\\\\"}"#, r#""a*b\\""#, r#""ab\\""#),
        (r#"{"wildcard": "ab*ba"}"#, r#""abba""#, r#""aba""#),
        (r#"{"cidr": "::/0"}"#, r#""2001:db8::1""#, r#""10.0.0.1""#),
        (r#"{"anything-but": {"prefix": "tmp-"}}"#, r#""live-1""#, r#""tmp-1""#),
        (r#"{"exists": false}"#, r#"{"b": 1}"#, "[{}, null]"),
    ] {
        let pattern = format!(r#"{{"a": [{list}]}}"#);
        assert!(matches(&pattern, &format!(r#"{{"a": {accepted}}}"#)), "{list} on {accepted}");
        assert!(!matches(&pattern, &format!(r#"{{"a": {refused}}}"#)), "{list} on {refused}");
    }
}

#[test]
fn fields_under_an_array_match_within_one_element() {
    let event = r#"{"items": [{"sku": 1, "size": 1, "gift": true}, {"sku": 2, "size": 2}]}"#;
    assert!(matches(r#"{"items": {"sku": [2], "size": [2]}}"#, event));
    assert!(!matches(r#"{"items": {"sku": [1], "size": [2]}}"#, event));
    assert!(!matches(r#"{"items.sku": [1], "$or": [{"items.size": [2]}, {"other": [1]}]}"#, event));
    assert!(matches(r#"{"items": {"sku": [2], "gift": [{"exists": false}]}}"#, event));
    assert!(!matches(r#"{"items": {"gift": [{"exists": false}]}}"#, event));
}

#[test]
fn dots_join_names_and_the_last_duplicate_wins() {
    assert!(matches(r#"{"a": {"b": [1], "c": [2]}}"#, r#"{"a.b": 1, "a": {"c": 2}}"#));
    assert!(matches(r#"{"app": [1], "app.io/name": [2]}"#, r#"{"app": 1, "app\u002eio/name": 2}"#));
    assert!(matches(r#"{"a.b": [1], "a": {"b": [2]}}"#, r#"{"a": {"b": 2}}"#));
    assert!(matches(r#"{"a": {"b": [1]}, "a": {"c": [2]}}"#, r#"{"a": {"c": 2}}"#));
}

#[test]
fn a_thousand_combinations_are_allowed_and_no_more() {
    let group = |name: &str, count| {
        let branches: Vec<_> = (0..count).map(|n| format!(r#"{{"f{n}": [{n}]}}"#)).collect();
        format!(r#""{name}": {{"$or": [{}]}}"#, branches.join(","))
    };
    let pattern = |last| format!("{{{},{},{}}}", group("a", 10), group("b", 10), group("c", last));
    assert!(matches(&pattern(10), r#"{"a": {"f9": 9}, "b": {"f4": 4}, "c": {"f9": 9}}"#));
    assert!(!matches(&pattern(10), r#"{"a": {"f9": 9}, "b": {"f4": 5}, "c": {"f9": 9}}"#));
    assert_eq!(reason(&pattern(11)), "The $or arrays make more than 1000 combinations");
}

#[test]
fn inputs_that_would_defeat_backtracking_or_recursion_are_decided() {
    let stars = format!(r#"{{"a": [{{"wildcard": "{}*b*"}}]}}"#, "*a".repeat(1000));
    assert!(!matches(&stars, &format!(r#"{{"a": "{}"}}"#, "a".repeat(200_000))));

    let fields: Vec<_> = (0..20).map(|n| format!(r#""f{n}": [1]"#)).collect();
    let elements = vec![format!("{{{}}}", fields.join(",")); 500].join(",");
    assert!(!matches(&format!(r#"{{"a": {{{}, "z": [1]}}}}"#, fields.join(",")), &format!(r#"{{"a": [{elements}]}}"#)));

    let nested = |levels| format!("{}[1]{}", r#"{"a":"#.repeat(levels), "}".repeat(levels));
    assert!(matches(&nested(256), &nested(256)));
    assert_eq!(reason(&nested(257)), "Fields may nest at most 256 levels");
    assert!(matches(&nested(1), &format!(r#"{{"a": {}1{}}}"#, "[".repeat(1000), "]".repeat(1000))));
}

#[test]
fn bad_patterns_are_refused_with_the_reason() {
    for (list, expected) in [
        ("[1]", "Match value must be String, number, true, false, or null"),
        ("{}", "Match expression name not found"),
        (r#"{"prefix": "a", "suffix": "b"}"#, "Only one key allowed in match expression"),
        (r#"{"exists": 1}"#, "exists match pattern must be either true or false."),
        (r#"{"wildcard": "a\\b"}"#, "Invalid escape character at pos 1"),
        (r#"{"numeric": [">", 5, "<", 5]}"#, "Bottom must be less than top"),
        (r#"{"numeric": ["<", 5, ">", 1]}"#, "Too many elements in numeric expression"),
        (r#"{"numeric": ["=", 9007199254740993]}"#, "Cannot compare number : 9007199254740993"),
        (r#"{"cidr": "10.0.0.0/33"}"#, "Malformed CIDR, mask bits must be from 0 to the length of the address"),
        (r#"{"anything-but": []}"#, "Empty arrays are not allowed"),
        (r#"{"anything-but": {"cidr": "::/0"}}"#, "Unsupported anything-but pattern: cidr"),
    ] {
        assert_eq!(reason(&format!(r#"{{"a": [{list}]}}"#)), expected);
    }
    assert_eq!(reason("{}"), "Empty objects are not allowed");
    assert_eq!(reason(""), "Unexpected end-of-input");
    assert_eq!(reason(r#"{"$or": [{"a": [1]}]}"#), "There must have at least 2 Objects in $or relationship.");
    assert_eq!(reason(&" ".repeat(MAX_PATTERN_CHARS + 1)), "Filter is longer than 4096 characters");
}

#[test]
fn a_refusal_gives_the_line_and_column() {
    assert_eq!(
        Pattern::parse("{\n\"é\": 42}").unwrap_err().to_string(),
        "Event pattern is not valid. Reason: \"é\" must be an object or an array\n \
         at [Source: (String)\"{\n\"é\": 42}\"; line: 2, column: 8]"
    );
}

#[test]
fn a_miss_is_explained() {
    assert_eq!(
        explain(r#"{"a": [1], "b": {"c": [{"prefix": "x"}]}, "d": [2]}"#, r#"{"a": 1, "b": [{"c": "y"}, {"c": 3}]}"#),
        [r#"b.c: expected [{"prefix":"x"}], found "y", 3"#, "d: expected [2], found nothing"]
    );
    assert_eq!(
        explain(r#"{"$or": [{"a": [1], "b": [1]}, {"c": [1]}]}"#, r#"{"c": {}}"#),
        ["c: expected [1], found {}"]
    );
    assert_eq!(
        explain(r#"{"a": {"x": [1], "y": [2]}}"#, r#"{"a": [{"x": 1}, {"y": 2}]}"#)[0],
        "a.x: expected [1], found 1, but no one array element matches every field"
    );
}

#[test]
fn a_pattern_says_which_members_it_reads() {
    let pattern = Pattern::parse(r#"{"$or": [{"body.a": [1]}, {"id": [1]}]}"#).unwrap();
    assert_eq!(["body", "id", "bod", "a"].map(|name| pattern.reads(name)), [true, true, false, false]);
}
