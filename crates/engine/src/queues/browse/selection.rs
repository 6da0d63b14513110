//! Which of a queue's messages a peek or a redrive is about.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};
use shard::Message;
use uuid::Uuid;
use wire::Error;
use wire::error::common::VALIDATION;

use super::{Cause, Letter};
use crate::pipes::MessageFilter;
use crate::queues::Queue;

/// Messages that one request can name (ours).
pub const CHOSEN_MAX: usize = 1000;
/// The longest pattern (AWS's limit for a filter), and so the longest of any text here.
const TEXT_CHARS_MAX: usize = 4096;

/// A message must meet every condition that is given.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Selection {
    /// A filter as a pipe has it.
    pub pattern: Option<String>,
    /// Found in the id, the group, the body or an attribute's value, in either case.
    pub text: Option<String>,
    pub ids: Option<Vec<Uuid>>,
    /// Exactly this one.
    pub cause: Option<Cause>,
    pub error_code: Option<String>,
}

pub(crate) struct Selector<'a> {
    selection: &'a Selection,
    filter: Option<MessageFilter>,
    lowercase_text: Option<String>,
    ids: Option<HashSet<Uuid>>,
}

impl Selection {
    pub(crate) fn is_everything(&self) -> bool {
        *self == Self::default()
    }

    pub(crate) fn compile(&self) -> Result<Selector<'_>, Error> {
        let of_cause = self.cause.iter().flat_map(|cause| [&cause.source_arn, &cause.target_arn, &cause.error_code]);
        let mut texts = [&self.pattern, &self.text, &self.error_code].into_iter().chain(of_cause).flatten();
        if texts.any(|text| text.chars().count() > TEXT_CHARS_MAX) {
            return Err(VALIDATION.with(format!("A pattern or a text can have at most {TEXT_CHARS_MAX} characters.")));
        }
        if self.ids.as_ref().is_some_and(|ids| ids.len() > CHOSEN_MAX) {
            return Err(VALIDATION.with(format!("At most {CHOSEN_MAX} messages can be named at a time.")));
        }
        Ok(Selector {
            selection: self,
            filter: self
                .pattern
                .as_deref()
                .map(MessageFilter::parse)
                .transpose()
                .map_err(|why| VALIDATION.with(why))?,
            lowercase_text: self.text.as_deref().map(str::to_lowercase),
            ids: self.ids.as_ref().map(|ids| ids.iter().copied().collect()),
        })
    }
}

impl Selector<'_> {
    /// `None` if that depends on content which cannot be read.
    pub fn admits(&self, queue: &Queue, letter: &Letter) -> Option<bool> {
        if self.ids.as_ref().is_some_and(|ids| !ids.contains(&Uuid::from_bytes(letter.envelope().id))) {
            return Some(false);
        }
        let Selection { pattern, text, cause, error_code, ids: _ } = self.selection;
        if pattern.is_none() && text.is_none() && cause.is_none() && error_code.is_none() {
            return Some(true);
        }
        let message = letter.message().ok()?;
        let record = || letter.as_record(queue, &message);
        Some(
            cause.as_ref().is_none_or(|cause| *cause == Cause::of(&message))
                && (error_code.is_none() || *error_code == Cause::of(&message).error_code)
                && self.lowercase_text.as_ref().is_none_or(|text| contains(&message, text))
                && self.filter.as_ref().is_none_or(|filter| filter.matches(message.content.body, record)),
        )
    }
}

fn contains(Message { envelope, content }: &Message, lowercase_text: &str) -> bool {
    let id = Uuid::from_bytes(envelope.id).to_string();
    let values = content.attributes.iter().filter_map(|attribute| str::from_utf8(attribute.value).ok());
    let mut texts = [content.body, &id].into_iter().chain(envelope.group).chain(values);
    texts.any(|text| text.to_lowercase().contains(lowercase_text))
}
