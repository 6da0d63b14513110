//! Finding a template's placeholders and where each stands, in the dialects of rules and of pipes.

use std::collections::BTreeMap;

use super::{Place, Placeholder, Source, Template, Variable};
use crate::document::{Document, JsonError, Kind};
use crate::path::Path;

/// AWS's limit on the entries of an `InputPathsMap`.
const MAX_PATHS: usize = 100;

/// A refused `InputTransformer`. It displays as the message of the `ValidationException`.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct TemplateError(String);

impl Template {
    /// Compiles the `InputTransformer` of the target `target_id`; `paths` is its `InputPathsMap`.
    pub fn for_rule<'p>(
        target_id: &str,
        text: &str,
        paths: impl IntoIterator<Item = (&'p str, &'p str)>,
    ) -> Result<Self, TemplateError> {
        let paths = named_paths(paths)
            .map_err(|fault| TemplateError(format!("InputPathsMap for target {target_id} contains {fault}.")))?;
        let invalid = |reason: &str| TemplateError(format!("Invalid InputTemplate for target {target_id} : {reason}."));

        let mut undefined = None;
        let mut template = Self::split(text, |name| {
            let source = rule_variable(name).or_else(|| paths.get(name).cloned().map(Source::Path));
            if source.is_none() && name.split('.').all(is_name) {
                undefined.get_or_insert_with(|| name.to_owned());
            }
            source
        });
        if let Some(name) = undefined {
            let message = format!("InputTemplate for target {target_id} contains invalid placeholder {name}.");
            return Err(TemplateError(message));
        }

        let outline = template.outline();
        if outline.has_placeholder_in_key {
            return Err(invalid("a placeholder cannot be used as an object key"));
        }
        let kind = match outline.kind() {
            Ok(kind) => Some(kind),
            Err(_) if outline.is_quoted_lines() => None,
            Err(error) => return Err(invalid(&format!("it is neither JSON nor quoted text: {}", error.problem))),
        };
        template.is_json = kind.is_some();
        for placeholder in template.placeholders.iter_mut().filter(|placeholder| placeholder.place == Place::String) {
            if matches!(placeholder.source, Source::EventJson | Source::Envelope) {
                return Err(invalid(&format!("<{}> can only be the value of a JSON field", placeholder.name)));
            }
            if matches!(kind, Some(Kind::Object | Kind::Array)) {
                placeholder.place = Place::Field;
            }
        }
        Ok(template)
    }

    /// Compiles a pipe's `InputTemplate`. Any text is one: what is not JSON is free text.
    pub fn for_pipe(text: &str) -> Self {
        let mut template = Self::split(text, |name| match Path::parse(name) {
            Ok(path) => Some(Source::Path(path)),
            Err(_) if name.starts_with("$.") => Some(Source::Nothing),
            Err(_) => pipe_variable(name),
        });
        let outline = template.outline();
        let is_alone = template.placeholders.len() == 1 && outline.text.trim_ascii() == Outline::VALUE;
        template.is_json = !is_alone && outline.kind().is_ok();
        if !template.is_json {
            let place = if is_alone { Place::Alone } else { Place::Text };
            template.placeholders.iter_mut().for_each(|placeholder| placeholder.place = place);
        }
        template
    }

    /// Cuts `text` at each `<name>` that `resolve` knows. Other angle brackets are text.
    fn split(text: &str, mut resolve: impl FnMut(&str) -> Option<Source>) -> Self {
        let (mut placeholders, mut done) = (Vec::new(), 0);
        for (open, _) in text.match_indices('<') {
            let rest = &text[open + 1..];
            if let Some(len) = rest.find(['<', '>'])
                && rest[len..].starts_with('>')
                && let Some(source) = resolve(&rest[..len])
            {
                let (lead, name) = (text[done..open].to_owned(), rest[..len].to_owned());
                placeholders.push(Placeholder { lead, name, source, place: Place::Value });
                done = open + len + 2;
            }
        }
        Self { placeholders, tail: text[done..].to_owned(), is_json: false }
    }

    /// Reads the template as JSON, and marks the placeholders that are then inside strings.
    fn outline(&mut self) -> Outline {
        let mut outline = Outline::default();
        for placeholder in &mut self.placeholders {
            outline.push_text(&placeholder.lead);
            placeholder.place = outline.push_placeholder();
        }
        outline.push_text(&self.tail);
        outline
    }
}

/// A template with a stand-in for each placeholder.
#[derive(Default)]
struct Outline {
    text: String,
    in_string: bool,
    after_backslash: bool,
    /// The latest value is a placeholder or holds one.
    after_placeholder: bool,
    has_placeholder_in_key: bool,
}

impl Outline {
    const VALUE: &str = "null";
    /// Completes no escape, so that a placeholder cannot stand inside one.
    const IN_STRING: &str = "_";

    fn push_text(&mut self, text: &str) {
        self.text.push_str(text);
        for byte in text.bytes() {
            match byte {
                _ if self.after_backslash => self.after_backslash = false,
                b'"' => self.in_string = !self.in_string,
                _ if self.in_string => self.after_backslash = byte == b'\\',
                b':' => self.has_placeholder_in_key |= self.after_placeholder,
                _ => self.after_placeholder &= byte.is_ascii_whitespace(),
            }
        }
    }

    fn push_placeholder(&mut self) -> Place {
        let (text, place) = if self.in_string { (Self::IN_STRING, Place::String) } else { (Self::VALUE, Place::Value) };
        self.push_text(text);
        self.after_placeholder = true;
        place
    }

    fn kind(&self) -> Result<Kind, JsonError> {
        Document::parse(&self.text).map(|json| json.root().kind())
    }

    fn is_quoted_lines(&self) -> bool {
        let is_string = |line| Document::parse(line).is_ok_and(|json| json.root().kind() == Kind::String);
        let mut lines = self.text.lines().filter(|line| !line.trim_ascii().is_empty()).peekable();
        lines.peek().is_some() && lines.all(is_string)
    }
}

fn is_name(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-'))
}

fn named_paths<'p>(paths: impl IntoIterator<Item = (&'p str, &'p str)>) -> Result<BTreeMap<&'p str, Path>, String> {
    let mut named = BTreeMap::new();
    for (name, path) in paths {
        if !is_name(name) {
            return Err(format!("invalid key {name}"));
        }
        named.insert(name, Path::parse(path).map_err(|error| format!("invalid path {path}: {error}"))?);
        if named.len() > MAX_PATHS {
            return Err(format!("more than {MAX_PATHS} entries"));
        }
    }
    Ok(named)
}

fn rule_variable(name: &str) -> Option<Source> {
    Some(match name.strip_prefix("aws.events.")? {
        "rule-arn" => Source::Variable(Variable::RuleArn),
        "rule-name" => Source::Variable(Variable::RuleName),
        "event.ingestion-time" => Source::Variable(Variable::IngestionTime),
        "event.json" => Source::EventJson,
        "event" => Source::Envelope,
        _ => return None,
    })
}

fn pipe_variable(name: &str) -> Option<Source> {
    Some(Source::Variable(match name.strip_prefix("aws.pipes.")? {
        "pipe-arn" => Variable::PipeArn,
        "pipe-name" => Variable::PipeName,
        "source-arn" => Variable::SourceArn,
        "enrichment-arn" => Variable::EnrichmentArn,
        "target-arn" => Variable::TargetArn,
        "event.ingestion-time" => Variable::IngestionTime,
        "event" => Variable::PipeEvent,
        "event.json" => return Some(Source::EventJson),
        _ => return None,
    }))
}
