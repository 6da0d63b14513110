//! Reads YAML, and so JSON, into plain values and the line of each. Short tags become their long forms.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};

use saphyr_parser::{Event, Parser, ScalarStyle, StrInput, Tag};
use serde_json::{Number, Value, json};

use crate::value::{Budget, Members, children, items, weight};

/// AWS takes 1 MB, which indentation easily triples (ours).
pub const TEMPLATE_BYTES_MAX: usize = 4 << 20;
/// Ours.
const DEPTH_MAX: usize = 48;

/// A line, and what is wrong there.
type Remark = (usize, String);
type Result<T> = std::result::Result<T, Remark>;

/// Where a value and its children start.
#[derive(Default)]
pub struct Lines {
    line: usize,
    children: BTreeMap<String, Lines>,
}

impl Lines {
    /// The line of as much of `path` as the file has.
    pub fn of(&self, path: &[String]) -> usize {
        match path.split_first().and_then(|(step, rest)| Some((self.children.get(step)?, rest))) {
            Some((child, rest)) => child.of(rest),
            None => self.line,
        }
    }
}

/// As on AWS, a key may be repeated. Each such is remarked on.
pub fn parse(text: &str) -> Result<(Value, Lines, Vec<Remark>)> {
    if text.len() > TEMPLATE_BYTES_MAX {
        return Err((1, format!("a template can have at most {TEMPLATE_BYTES_MAX} bytes")));
    }
    let text = if text.trim_start().starts_with('{') { without_surrogates(text).into() } else { Cow::from(text) };
    let mut reader = Reader {
        events: Parser::new_from_str(&text),
        anchors: HashMap::new(),
        budget: Budget::default(),
        notes: Vec::new(),
    };
    let mut found = None;
    loop {
        match reader.next()? {
            (Event::StreamEnd, _) => {
                return found.map(|(value, lines)| (value, lines, reader.notes)).ok_or((1, "the file is empty".into()));
            }
            (Event::StreamStart | Event::DocumentStart(_) | Event::DocumentEnd, _) => {}
            (event, line) => match reader.node(event, line, Place::default())? {
                (Value::Null, _) => {}
                _ if found.is_some() => return Err((line, "a second document starts here".into())),
                document => found = Some(document),
            },
        }
    }
}

/// JSON escapes a character past U+FFFF as a pair, which YAML does not have.
fn without_surrogates(json: &str) -> String {
    const PAIR: &str = r"\ud83d\ude00";
    let (mut plain, mut rest) = (String::with_capacity(json.len()), json);
    while let Some(start) = rest.find('\\') {
        plain += &rest[..start];
        rest = &rest[start..];
        let pair = rest.get(..PAIR.len()).and_then(|pair| serde_json::from_str::<char>(&format!("\"{pair}\"")).ok());
        let length = if pair.is_some() { PAIR.len() } else { 1 + usize::from(rest.starts_with(r"\\")) };
        match pair {
            Some(character) => plain.push(character),
            None => plain += &rest[..length],
        }
        rest = &rest[length..];
    }
    plain + rest
}

#[derive(Clone, Copy, Default)]
struct Place {
    depth: usize,
    in_pattern: bool,
}

struct Reader<'a> {
    events: Parser<'a, StrInput<'a>>,
    anchors: HashMap<usize, Value>,
    budget: Budget,
    notes: Vec<Remark>,
}

impl<'a> Reader<'a> {
    fn next(&mut self) -> Result<(Event<'a>, usize)> {
        match self.events.next_event() {
            Some(Ok((event, span))) => Ok((event, span.start.line())),
            Some(Err(error)) => Err((error.marker().line(), format!("not valid YAML or JSON: {}", error.info()))),
            None => Ok((Event::StreamEnd, 0)),
        }
    }

    fn node(&mut self, event: Event, line: usize, place: Place) -> Result<(Value, Lines)> {
        let too_deep = || Err((line, format!("values can nest at most {DEPTH_MAX} deep")));
        let (mut lines, inner) = (Lines { line, ..Lines::default() }, Place { depth: place.depth + 1, ..place });
        let (value, anchor, tag) = match event {
            _ if place.depth > DEPTH_MAX => return too_deep(),
            Event::Scalar(text, ScalarStyle::Plain, anchor, tag) if tag.as_ref().is_none_or(|tag| is_typing(tag)) => {
                (plain(&text, place.in_pattern), anchor, None)
            }
            Event::Scalar(text, _, anchor, tag) => (text.into(), anchor, tag),
            Event::SequenceStart(anchor, tag) => (self.sequence(&mut lines, inner)?, anchor, tag),
            Event::MappingStart(anchor, tag) => (self.mapping(&mut lines, inner)?, anchor, tag),
            Event::Alias(anchor) => {
                let value = self.anchors.get(&anchor).ok_or((line, "an alias cannot be inside its anchor".into()))?;
                self.budget.spend(weight(value)).map_err(|mistake| (line, mistake.reason))?;
                return if place.depth + height(value) > DEPTH_MAX { too_deep() } else { Ok((value.clone(), lines)) };
            }
            _ => return Err((line, "a value is missing".into())),
        };
        let (value, lines) = match tag.filter(|tag| !tag.is_yaml_core_schema()) {
            Some(tag) => {
                let prefix = if matches!(&*tag.suffix, "Ref" | "Condition") { "" } else { "Fn::" };
                let name = format!("{prefix}{}", tag.suffix);
                (json!({&name: value}), Lines { line, children: [(name, lines)].into() })
            }
            None => (value, lines),
        };
        if anchor != 0 {
            self.budget.spend(weight(&value)).map_err(|mistake| (line, mistake.reason))?;
            self.anchors.insert(anchor, value.clone());
        }
        Ok((value, lines))
    }

    fn sequence(&mut self, lines: &mut Lines, place: Place) -> Result<Value> {
        let mut items = Vec::new();
        loop {
            let (item, item_lines) = match self.next()? {
                (Event::SequenceEnd, _) => return Ok(items.into()),
                (event, line) => self.node(event, line, place)?,
            };
            // A child on its parent's line is found without being noted.
            if item_lines.line != lines.line || !item_lines.children.is_empty() {
                lines.children.insert(items.len().to_string(), item_lines);
            }
            items.push(item);
        }
    }

    fn mapping(&mut self, lines: &mut Lines, place: Place) -> Result<Value> {
        let (mut members, mut merged) = (Members::new(), Vec::new());
        loop {
            let (key, line) = match self.next()? {
                (Event::MappingEnd, _) => break,
                (Event::Scalar(key, ..), line) => (key.into_owned(), line),
                (_, line) => return Err((line, "a key must be text".into())),
            };
            let (event, start) = self.next()?;
            let place = Place { in_pattern: place.in_pattern || key.ends_with("Pattern"), ..place };
            let (value, value_lines) = self.node(event, start, place)?;
            if key == "<<" {
                let bases = items(value).into_iter().map(crate::value::members);
                merged.extend(bases.map(|base| base.map_err(|_| (line, "only mappings can be merged".to_owned()))));
                continue;
            }
            if let Some(earlier) = lines.children.insert(key.clone(), Lines { line, ..value_lines }) {
                self.notes
                    .push((earlier.line, format!("{key} is given again on line {line}, and only that one counts")));
            }
            members.insert(key, value);
        }
        for base in merged {
            base?.into_iter().for_each(|(key, value)| _ = members.entry(key).or_insert(value));
        }
        Ok(members.into())
    }
}

fn is_typing(tag: &Tag) -> bool {
    tag.is_yaml_core_schema() && tag.suffix != "str"
}

/// An unquoted value keeps its spelling: `1.10`, `012345678901`, `2012-10-17` and `OFF` stay text until a property
/// asks for another type. A pattern has no model to ask, so there every JSON number is one.
fn plain(text: &str, in_pattern: bool) -> Value {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "true" | "True" | "TRUE" => true.into(),
        "false" | "False" | "FALSE" => false.into(),
        _ => {
            let number = text.parse::<Number>().ok().filter(|number| in_pattern || number.to_string() == text);
            number.map_or_else(|| text.into(), Value::Number)
        }
    }
}

fn height(value: &Value) -> usize {
    children(value).map(|(_, child)| 1 + height(child)).max().unwrap_or(0)
}
