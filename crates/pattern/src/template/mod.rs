//! Input templates: one renderer for a rule's `InputTransformer` and a pipe's `InputTemplate`.
//!
//! Where each placeholder stands is settled when the template is compiled, and a value is always escaped for its
//! place. So a template that is JSON yields JSON, whatever the event holds.

mod compile;

use std::borrow::Cow;

use crate::document::{Builder, Document, Strings, Value};
use crate::path::{Path, Selection};

pub use compile::TemplateError;

/// The longest output of a template: the largest payload that a target takes (Lambda's).
pub const MAX_OUTPUT_BYTES: usize = 6 * 1024 * 1024;

/// A reserved variable whose text the caller supplies. Those that follow from the event are filled in unasked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Variable {
    RuleArn,
    RuleName,
    PipeArn,
    PipeName,
    SourceArn,
    EnrichmentArn,
    TargetArn,
    IngestionTime,
    /// `aws.pipes.event`: the payload as the stage received it. An object or array is inserted as JSON.
    PipeEvent,
}

/// Why an event cannot be delivered through a template.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RenderError {
    /// What EventBridge reports as `INVALID_JSON`.
    #[error("Invalid input for target: <{0}> is an object or array, but stands inside a string of a JSON template.")]
    InvalidJson(String),
    #[error("The transformed input is larger than {MAX_OUTPUT_BYTES} bytes.")]
    TooLarge,
}

/// Text with placeholders, from [`Template::for_rule`] or [`Template::for_pipe`].
#[derive(Clone, Debug)]
pub struct Template {
    placeholders: Vec<Placeholder>,
    /// The text after the last placeholder.
    tail: String,
    is_json: bool,
}

#[derive(Clone, Debug)]
struct Placeholder {
    /// The text between the previous placeholder and this one.
    lead: String,
    name: String,
    source: Source,
    place: Place,
}

#[derive(Clone, Debug)]
enum Source {
    Path(Path),
    Variable(Variable),
    /// The whole event, if it is an object or array.
    EventJson,
    /// The envelope without its detail.
    Envelope,
    /// A pipe's malformed path, which AWS accepts at creation.
    Nothing,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Place {
    /// Where a JSON value belongs.
    Value,
    /// Inside a JSON string, where objects and arrays lose their quotes.
    String,
    /// Inside a string of a rule's JSON object or array, where AWS delivers only scalars.
    Field,
    /// In a pipe's free text.
    Text,
    /// The whole of a pipe's template.
    Alone,
}

impl Template {
    /// Fills the template from `event`. `variables` is asked only for those that the template uses.
    pub fn render<'v>(
        &self,
        event: Value<'_>,
        mut variables: impl FnMut(Variable) -> Cow<'v, str>,
    ) -> Result<String, RenderError> {
        let mut out = String::new();
        for placeholder in &self.placeholders {
            out.push_str(&placeholder.lead);
            placeholder.render(event, &mut variables, &mut out)?;
            if out.len() + self.tail.len() > MAX_OUTPUT_BYTES {
                return Err(RenderError::TooLarge);
            }
        }
        Ok(out + &self.tail)
    }

    /// Whether the output can depend on the event's top-level member `name`.
    pub fn reads(&self, name: &str) -> bool {
        self.placeholders.iter().any(|placeholder| match &placeholder.source {
            Source::Path(path) => path.reads(name),
            Source::EventJson | Source::Envelope => true,
            Source::Variable(_) | Source::Nothing => false,
        })
    }

    /// Whether every output is one JSON value. If not, some outputs may still be.
    pub fn is_json(&self) -> bool {
        self.is_json
    }
}

impl Placeholder {
    fn render<'v>(
        &self,
        event: Value<'_>,
        variables: &mut impl FnMut(Variable) -> Cow<'v, str>,
        out: &mut String,
    ) -> Result<(), RenderError> {
        let mut write = |value: Value<'_>| self.write(Some(Selection::One(value)), out);
        match &self.source {
            Source::Path(path) => self.write(path.select(event), out),
            Source::EventJson if event.is_container() => write(event),
            Source::EventJson | Source::Nothing => self.write(None, out),
            Source::Envelope => {
                let members: Vec<_> = event.members().filter(|(name, _)| name != "detail").collect();
                let mut envelope = Builder::new();
                for (name, value) in &members {
                    envelope.value(if name == "detail-type" { "detailType" } else { name }, *value);
                }
                write(envelope.finish().root())
            }
            Source::Variable(variable) => {
                let text = variables(*variable);
                let json = (*variable == Variable::PipeEvent).then(|| Document::parse(&text).ok()).flatten();
                write(json.filter(|json| json.root().is_container()).unwrap_or_else(|| Document::string(&text)).root())
            }
        }
    }

    fn write(&self, found: Option<Selection<'_>>, out: &mut String) -> Result<(), RenderError> {
        let is_container = found.as_ref().is_some_and(Selection::is_container);
        let strings = match self.place {
            Place::Field if is_container => return Err(RenderError::InvalidJson(self.name.clone())),
            Place::Alone if is_container => Strings::Quoted,
            Place::Value => Strings::Quoted,
            Place::String | Place::Field => Strings::Escaped,
            Place::Text | Place::Alone => Strings::Plain,
        };
        match found {
            Some(selection) => selection.write(strings, out),
            None => strings.write("", out),
        }
        Ok(())
    }
}
