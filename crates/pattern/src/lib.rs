//! Event patterns, paths and input templates, as Amazon EventBridge and EventBridge Pipes define them. No I/O.
//!
//! An event is scanned once into a [`Document`]. Its root [`Value`] then serves a [`Pattern`], an [`Index`] of many
//! patterns, a [`Path`] or a [`Template`]. A [`Builder`] composes a document from parts without serialising them.
//!
//! ```
//! use queuebridge_pattern::{Document, Index, Pattern, Template};
//!
//! let large = Pattern::parse(r#"{"detail": {"total": [{"numeric": [">", 100]}]}}"#)?;
//! let refund = Pattern::parse(r#"{"detail-type": ["refund"]}"#)?;
//! let mut rules = Index::new();
//! rules.insert("large", large);
//! rules.insert("refund", refund.clone());
//!
//! let event = Document::parse(r#"{"detail-type": "order", "detail": {"total": 250.00}}"#)?;
//! assert_eq!(rules.matches(event.root()), [&"large"]);
//! assert_eq!(refund.explain(event.root())[0].to_string(), r#"detail-type: expected ["refund"], found "order""#);
//!
//! let template = Template::for_pipe(r#"{"due": <$.detail.total>, "via": <aws.pipes.pipe-name>}"#);
//! assert_eq!(template.render(event.root(), |_| "billing".into())?, r#"{"due": 250.00, "via": "billing"}"#);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod document;
mod index;
mod path;
mod pattern;
mod template;

pub use document::{Buffer, Builder, Document, JsonError, Kind, MAX_DETAIL_DEPTH, Value, write_json_string};
pub use index::Index;
pub use path::{Path, PathError, Selection};
pub use pattern::{MAX_PATTERN_CHARS, Mismatch, Pattern, PatternError};
pub use template::{MAX_OUTPUT_BYTES, RenderError, Template, TemplateError, Variable};
