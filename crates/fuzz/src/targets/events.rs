//! What reads events: the JSON scanner, patterns, paths and templates.

use pattern::{Document, Index, Kind, MAX_DETAIL_DEPTH, MAX_OUTPUT_BYTES, Path, Pattern, Template};
use serde_json::Value;

use super::{is_json, texts};

/// The scanner accepts what serde_json does, reads the same values, and writes them back.
pub fn json(input: &[Vec<u8>]) -> bool {
    let [text] = texts(input);
    let document = match Document::parse(&text) {
        Ok(document) => document,
        Err(error) => {
            let is_deep = error.is_too_deep() && text.matches(['[', '{']).count() > MAX_DETAIL_DEPTH;
            assert!(is_deep || !is_json(&text), "valid JSON is refused: {error}");
            return false;
        }
    };
    let compact = document.root().to_string();
    assert!(is_json(&text) && is_json(&compact) && compact.len() <= text.len());
    if let Ok(expected) = serde_json::from_str::<Value>(&text) {
        assert_eq!(tree(document.root()), expected);
        assert_eq!(serde_json::from_str::<Value>(&compact).ok(), Some(expected));
    }
    true
}

fn tree(value: pattern::Value) -> Value {
    match value.kind() {
        Kind::Array => value.elements().map(tree).collect(),
        Kind::Object => value.members().map(|(name, member)| (name, tree(member))).collect(),
        Kind::String => value.as_str().into(),
        Kind::Number => {
            let written = value.to_string();
            assert!(value.as_f64().is_none_or(|number| Ok(number) == written.parse()));
            written.parse().expect("a number is JSON")
        }
        Kind::Bool | Kind::Null => value.to_string().parse().expect("a literal is JSON"),
    }
}

/// A pattern, the index and the explanation agree on whether an event matches.
pub fn pattern(input: &[Vec<u8>]) -> bool {
    let [text, event] = texts(input);
    let Ok(pattern) = Pattern::parse(&text).map_err(|error| error.to_string()) else { return false };
    assert!(is_json(&text));
    let Ok(event) = Document::parse(&event) else { return false };
    let (matches, mut index) = (pattern.matches(event.root()), Index::new());
    index.insert("rule", pattern.clone());
    assert_eq!(index.matches(event.root()).len(), usize::from(matches), "the index disagrees");
    let mismatches: Vec<_> = pattern.explain(event.root()).iter().map(ToString::to_string).collect();
    assert_eq!(mismatches.is_empty(), matches, "the explanation disagrees");
    assert!(index.remove("rule").is_some() && index.matches(event.root()).is_empty());
    true
}

/// A path selects JSON that is no longer than the event, and without `[*]` what a walk of serde_json's tree does.
pub fn path(input: &[Vec<u8>]) -> bool {
    let [text, event] = texts(input);
    let (Ok(path), Ok(document)) = (Path::parse(&text), Document::parse(&event)) else { return false };
    let selected = path.select(document.root()).map(|selection| selection.to_json());
    assert!(selected.as_ref().is_none_or(|json| is_json(json) && json.len() <= event.len()));
    if let (false, Ok(tree)) = (text.contains('*'), serde_json::from_str::<Value>(&event)) {
        let expected = text.split(['.', '[']).skip(1).try_fold(&tree, |node, step| match step.strip_suffix(']') {
            Some(index) => node.get(index.parse::<usize>().ok()?),
            None => node.get(step),
        });
        assert_eq!(selected.and_then(|json| json.parse::<Value>().ok()).as_ref(), expected);
    }
    true
}

/// A template that is JSON yields JSON whatever the event holds, and none yields more than the limit.
pub fn template(input: &[Vec<u8>]) -> bool {
    const PATHS: [(&str, &str); 4] = [("a", "$.detail.a"), ("list", "$.detail.list[*]"), ("all", "$"), ("no", "$.no")];
    let [text, event] = texts(input);
    let Ok(event) = Document::parse(&event) else { return false };
    for template in Template::for_rule("target", &text, PATHS).into_iter().chain([Template::for_pipe(&text)]) {
        if let Ok(output) = template.render(event.root(), |_| "a \"quote\", a \\ and a\nline".into()) {
            assert!(output.len() <= MAX_OUTPUT_BYTES);
            assert!(!template.is_json() || is_json(&output), "not JSON: {output}");
        }
    }
    true
}
