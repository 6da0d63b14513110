#![doc = include_str!("../README.md")]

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
