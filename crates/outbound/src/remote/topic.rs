//! An SNS topic as a target. SNS speaks only the Query protocol: a form in, XML out.

use serde::Deserialize;

use super::batch::{BatchApi, IdentifiedResult, Outcome, by_id};
use super::transport::Call;
use super::{Arn, Entry, Remote, RemoteFailure};

pub(super) struct PublishBatch<'a>(pub &'a Remote, pub Arn<'a>);

#[derive(Deserialize)]
struct Envelope {
    #[serde(rename = "PublishBatchResult")]
    results: Results,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Results {
    successful: List,
    failed: List,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct List {
    member: Vec<IdentifiedResult>,
}

impl BatchApi<Entry> for PublishBatch<'_> {
    const ENTRIES_MAX: usize = 10;
    /// A topic's `MaximumMessageSize` is this by default, and at most 1 MiB. Only the topic can judge what is between.
    const BYTES_MAX: usize = 256 << 10;
    const ENTRY_BYTES_MAX: usize = 1 << 20;

    fn bytes(&self, entry: &Entry) -> usize {
        entry.message_bytes()
    }

    fn group<'i>(&self, entry: &'i Entry) -> Option<&'i str> {
        entry.message_group_id.as_deref().filter(|_| self.1.is_fifo())
    }

    async fn request(&self, entries: &[&Entry]) -> Result<Vec<Outcome>, RemoteFailure> {
        let Self(remote, arn) = *self;
        let reply = remote.send(arn, Call::new("application/x-www-form-urlencoded", form(arn, entries))).await?;
        let Envelope { results } = quick_xml::de::from_reader(&*reply.body).map_err(RemoteFailure::garbled)?;
        Ok(by_id(entries.len(), &results.successful.member, &results.failed.member))
    }
}

fn form(topic: Arn<'_>, entries: &[&Entry]) -> String {
    let mut form = form_urlencoded::Serializer::new(String::new());
    form.extend_pairs([("Action", "PublishBatch"), ("Version", "2010-03-31"), ("TopicArn", topic.text)]);
    for (position, entry) in entries.iter().enumerate() {
        let id = position.to_string();
        let members = [
            ("Id", Some(&id)),
            ("Message", Some(&entry.payload)),
            ("MessageGroupId", entry.message_group_id.as_ref()),
            ("MessageDeduplicationId", entry.message_deduplication_id.as_ref()),
        ];
        let key = |name: &str| format!("PublishBatchRequestEntries.member.{}.{name}", position + 1);
        form.extend_pairs(members.into_iter().filter_map(|(name, value)| Some((key(name), value?))));
        for ([name, data_type, value], number) in entry.typed_attributes().zip(1..) {
            let members = [("Name", name), ("Value.DataType", data_type), ("Value.StringValue", value)];
            form.extend_pairs(
                members.map(|(member, text)| (key(&format!("MessageAttributes.entry.{number}.{member}")), text)),
            );
        }
    }
    form.finish()
}
