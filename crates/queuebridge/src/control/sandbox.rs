//! Tries a pattern and a template on an event, with the code that rules and pipes use. It touches no resource.

use std::borrow::Cow;
use std::collections::BTreeMap;

use axum::Json;
use engine::pipes::POLLER_FIELDS;
use http::StatusCode;
use pattern::{Builder, Document, Kind, Mismatch, Pattern, Template, Value, Variable};
use serde::{Deserialize, Serialize};

use super::Answer;

/// Twice the largest event or message, which leaves room for its envelope (ours).
const EVENT_BYTES_MAX: usize = 2 << 20;
/// AWS's limits on `InputTemplate` and `InputPathsMap`.
const TEMPLATE_CHARS_MAX: usize = 8192;
const PATHS_MAX: usize = 100;
const PATH_CHARS_MAX: usize = 256;

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Dialect {
    #[default]
    Rule,
    /// The event is an SQS record, whose body is read as JSON if it is that.
    Pipe,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Trial {
    dialect: Dialect,
    event: String,
    pattern: Option<String>,
    template: Option<String>,
    /// A rule's `InputPathsMap`.
    paths: BTreeMap<String, String>,
}

/// Each part fails alone, so that a mistake in one does not hide what the others do.
#[derive(Default, Serialize)]
pub struct Outcome {
    event_error: Option<String>,
    pattern_error: Option<String>,
    /// Empty if the event matches.
    mismatches: Option<Vec<Mismatch>>,
    template_error: Option<String>,
    output: Option<String>,
}

pub async fn run(Json(trial): Json<Trial>) -> Answer<Outcome> {
    if trial.event.len() > EVENT_BYTES_MAX {
        return Err((StatusCode::PAYLOAD_TOO_LARGE, format!("an event has at most {EVENT_BYTES_MAX} bytes")));
    }
    let mut outcome = Outcome::default();
    let event = noting(parse_event(&trial.event), &mut outcome.event_error);
    let pattern = trial.pattern.as_ref().and_then(|text| noting(Pattern::parse(text), &mut outcome.pattern_error));
    let template = trial.template.as_ref().and_then(|text| noting(trial.compile(text), &mut outcome.template_error));
    if let Some(event) = event.as_ref().map(Document::root) {
        outcome.mismatches =
            pattern.map(|pattern| trial.as_seen(event, &POLLER_FIELDS, |event| pattern.explain(event)));
        let render = |template: Template| {
            trial.as_seen(event, &[], |seen| template.render(seen, |variable| stand_in(variable, event)))
        };
        outcome.output = template.and_then(|template| noting(render(template), &mut outcome.template_error));
    }
    Ok(Json(outcome))
}

fn noting<T>(result: Result<T, impl ToString>, error: &mut Option<String>) -> Option<T> {
    result.map_err(|reason| *error = Some(reason.to_string())).ok()
}

fn parse_event(text: &str) -> Result<Document<'_>, String> {
    let event = Document::parse(text).map_err(|error| error.to_string())?;
    if event.root().kind() == Kind::Object { Ok(event) } else { Err("An event is a JSON object.".into()) }
}

impl Trial {
    fn compile(&self, text: &str) -> Result<Template, String> {
        if text.chars().count() > TEMPLATE_CHARS_MAX {
            return Err(format!("A template has at most {TEMPLATE_CHARS_MAX} characters."));
        }
        if self.paths.len() > PATHS_MAX || self.paths.values().any(|path| path.chars().count() > PATH_CHARS_MAX) {
            return Err(format!("There can be at most {PATHS_MAX} paths of {PATH_CHARS_MAX} characters."));
        }
        match self.dialect {
            Dialect::Pipe if self.paths.is_empty() => Ok(Template::for_pipe(text)),
            Dialect::Pipe => Err("A pipe's template has no map of paths. Write each as <$.body.name>.".into()),
            Dialect::Rule => {
                let paths = self.paths.iter().map(|(name, path)| (name.as_str(), path.as_str()));
                Template::for_rule("sandbox", text, paths).map_err(|error| error.to_string())
            }
        }
    }

    /// Gives `read` the event as the dialect shows it. A pipe leaves out the `hidden` fields.
    fn as_seen<T>(&self, event: Value<'_>, hidden: &[&str], read: impl FnOnce(Value<'_>) -> T) -> T {
        if self.dialect == Dialect::Rule {
            return read(event);
        }
        let shown = event.members().filter(|(name, _)| !hidden.contains(&&**name));
        let members: Vec<_> = shown.map(|(name, value)| (name, value, value.as_str())).collect();
        let mut record = Builder::new();
        for (name, value, text) in &members {
            match text {
                Some(text) if name == "body" => record.body(name, text),
                _ => record.value(name, *value),
            };
        }
        read(record.finish().root())
    }
}

/// No rule or pipe is at work here, so the reserved variables get examples.
fn stand_in(variable: Variable, event: Value<'_>) -> Cow<'static, str> {
    match variable {
        Variable::RuleName | Variable::PipeName => "example".into(),
        Variable::RuleArn => "arn:aws:events:us-east-1:000000000000:rule/example".into(),
        Variable::PipeArn => "arn:aws:pipes:us-east-1:000000000000:pipe/example".into(),
        Variable::SourceArn => "arn:aws:sqs:us-east-1:000000000000:source".into(),
        Variable::EnrichmentArn => "arn:aws:lambda:us-east-1:000000000000:function:enrichment".into(),
        Variable::TargetArn => "arn:aws:sqs:us-east-1:000000000000:target".into(),
        Variable::IngestionTime => "2030-01-01T00:00:00.000Z".into(),
        Variable::PipeEvent => event.to_string().into(),
    }
}
