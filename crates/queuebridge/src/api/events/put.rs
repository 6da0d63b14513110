//! Operations that take an event.

use pattern::{Document, Kind, Pattern};
use wire::Error;
use wire::error::common::VALIDATION;
use wire::events::error::INVALID_EVENT_PATTERN;
use wire::events::{TestEventPatternRequest, TestEventPatternResponse};

use crate::api::Caller;

pub async fn test_event_pattern(
    _: &Caller<'_>,
    request: TestEventPatternRequest,
) -> Result<TestEventPatternResponse, Error> {
    let pattern =
        Pattern::parse(&request.event_pattern).map_err(|error| INVALID_EVENT_PATTERN.with(error.to_string()))?;
    let event = Document::parse(&request.event).ok().filter(|event| event.root().kind() == Kind::Object);
    let event = event.ok_or_else(|| VALIDATION.with("Parameter Event is not valid."))?;
    Ok(TestEventPatternResponse { result: Some(pattern.matches(event.root())) })
}
