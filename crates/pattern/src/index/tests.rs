use super::*;
use crate::Document;

const RULES: usize = 1000;

/// Among many rules made from `shape`, the event for one of them brings up only a few.
fn assert_selective(shape: impl Fn(usize) -> String, event: &str, expected: usize) {
    let mut index = Index::new();
    for n in 0..RULES {
        let pattern = format!(r#"{{"source": ["shop"], {}}}"#, shape(n));
        index.insert(n, Pattern::parse(&pattern).unwrap());
    }
    let event = format!(r#"{{"source": "shop", {event}}}"#);
    let document = Document::parse(&event).unwrap();
    assert_eq!(index.matches(document.root()), [&expected], "{event}");
    let candidates = index.candidates(document.root()).len();
    assert!(candidates <= 12, "{candidates} candidates for {event}");

    (0..RULES).for_each(|n| assert!(index.remove(&n).is_some()));
    assert!(index.is_empty() && index.table.is_empty() && index.fields.is_empty());
    assert_eq!(index.nodes.len(), 1);
}

#[test]
fn every_operator_narrows_the_candidates() {
    for (list, value) in [
        (r#""id-#""#, r#""id-777""#),
        ("#", "777.0"),
        (r#"{"prefix": "/#/"}"#, r#""/777/x""#),
        (r#"{"suffix": "-#.png"}"#, r#""x-777.png""#),
        (r#"{"equals-ignore-case": "Id-#"}"#, r#""ID-777""#),
        (r#"{"prefix": {"equals-ignore-case": "É#/"}}"#, r#""é777/x""#),
        (r#"{"numeric": [">", #, "<=", #.5]}"#, "777.25"),
        (r#"{"wildcard": "same/*/tenant-number-#/*.png"}"#, r#""same/a/tenant-number-777/b.png""#),
        (r#"{"wildcard": "*<#>*"}"#, r#""a<777>b""#),
        (r#"{"cidr": "2001:#::/32"}"#, r#""2001:777::1""#),
    ] {
        let shape = |n: usize| format!(r#""a": [{}]"#, list.replace('#', &n.to_string()));
        assert_selective(shape, &format!(r#""a": {value}"#), 777);
    }
}

#[test]
fn rules_that_differ_only_in_combination_are_told_apart() {
    let shape = |n| format!(r#""a": [{}], "b": [{}], "c": [{}]"#, n / 100, n / 10 % 10, n % 10);
    assert_selective(shape, r#""a": 7, "b": 3, "c": 5"#, 735);
}

#[test]
fn overlapping_conditions_are_passed_over_for_distinct_ones() {
    let event = r#""a": 5000, "b": "777/""#;
    assert_selective(|n| format!(r#""a": [5000, {n}], "b": [{{"prefix": "{n}/"}}]"#), event, 777);
    assert_selective(|n| format!(r#""a": [{{"numeric": [">", {n}]}}], "b": ["{n}/"]"#), event, 777);
    assert_selective(|n| format!(r#""a": [{{"anything-but": {n}}}], "b": ["{n}/"]"#), event, 777);
}

#[test]
fn alternatives_are_indexed() {
    for branches in [2, 2 * MAX_FULL_ROUTES] {
        let any_of = |n| (0..branches).map(|field| format!(r#"{{"f{field}": [{n}]}}"#)).collect::<Vec<_>>().join(",");
        assert_selective(|n| format!(r#""$or": [{}]"#, any_of(n)), r#""f1": 777"#, 777);
    }
}
