//! The crate through its public interface.

mod documents;
mod naive;
mod patterns;
mod random_rules;
mod recorded;
mod templates;

use queuebridge_pattern::{Document, Index, Pattern};

/// Whether the event matches, on which the pattern, its explanation and an index must agree.
fn matches(pattern: &str, event: &str) -> bool {
    let (compiled, document) = (Pattern::parse(pattern).unwrap(), Document::parse(event).unwrap());
    let matched = compiled.matches(document.root());
    assert_eq!(compiled.explain(document.root()).is_empty(), matched, "{pattern} on {event}");
    let mut index = Index::new();
    index.insert((), compiled);
    assert_eq!(index.matches(document.root()).len(), usize::from(matched), "{pattern} on {event}");
    matched
}
