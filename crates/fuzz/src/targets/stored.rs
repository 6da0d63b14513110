//! What is read back from a disk: messages, the embedded store's frames and pages, and backups.

use std::io::Write as _;

use flate2::Compression;
use flate2::write::GzEncoder;
use shard::{Attribute, Content, Envelope, FORMAT_VERSION, GivenUp, Message, Timestamp, TraceId};
use store::{Write, layout};

use crate::Input;

pub fn message_samples() -> Vec<Input> {
    let envelope = Envelope {
        sender: "sender",
        group: Some("group"),
        dead_letter_source: Some("arn:aws:sqs:us-east-1:000000000000:orders"),
        given_up: Some(GivenUp { target_id: "target", hops: 1, is_withheld: false }),
        origin: Some(TraceId([9; 16])),
        ..Envelope::default()
    };
    let attributes = vec![Attribute { name: "size", data_type: "Number.int", value: b"12" }];
    let full = Message { envelope, content: Content { body: "a bödy", body_md5: Some([5; 16]), attributes } };
    [Message::default(), full].map(|message| vec![message.encode().into()]).into()
}

/// A message that decodes is stored as the same message again, and its envelope alone reads the same.
pub fn message(input: &[Vec<u8>]) -> bool {
    _ = TraceId::of_message(&input[0]);
    let Ok(message) = Message::decode(&input[0]) else { return false };
    assert_eq!(Message::decode(&message.encode()).ok().as_ref(), Some(&message));
    let (envelope, content) = Envelope::split(&input[0]).expect("the whole decodes");
    assert_eq!(Message::decode(&envelope.join(content)).ok(), Some(message));
    true
}

fn writes() -> Vec<Write> {
    let write = |key: &str, value: Option<&'static str>| (key.into(), value.map(Into::into));
    vec![write("first", Some("\u{1}one")), write("gone", None), write("empty", Some("")), write("last", Some("two"))]
}

/// A frame's table and values, and a segment that holds that frame.
pub fn frame_samples() -> Vec<Input> {
    let [table, values] = layout::frame_parts(&writes());
    let segment = [layout::frame(&table, &values), vec![0; 16]].concat();
    vec![vec![table, values, segment]]
}

/// A damaged segment yields only what was written. Even a table with the right checksum points only into its frame.
pub fn frame(input: &[Vec<u8>]) -> bool {
    let vouched = layout::whole_records(&layout::frame(&input[0], &input[1]));
    assert!(vouched.iter().flat_map(|(_, value)| value).map(|value| value.len()).sum::<usize>() <= input[1].len());
    let (found, written) = (layout::whole_records(&input[2]), writes());
    assert!(found.iter().all(|write| written.contains(write)), "{found:?}");
    found == written && vouched == written
}

/// A height, then for each entry the length of its key, a place of 20 bytes, and the key.
pub fn page_samples() -> Vec<Input> {
    let entry = |key: &[u8]| [&(key.len() as u16).to_le_bytes(), &[1; 20][..], key].concat();
    vec![vec![[vec![0], entry(b"a"), entry(&[7; 40])].concat()], vec![[vec![2], entry(b"")].concat()]]
}

/// A page that decodes has no byte that was passed over.
pub fn page(input: &[Vec<u8>]) -> bool {
    layout::recoded_page(&input[0]).inspect(|page| assert_eq!(*page, input[0])).is_some()
}

fn backup_content() -> Vec<u8> {
    let records = vec![(0_u16, "queue/orders", "definition"), (1, "key", "")];
    let parts =
        [shard::encode(&Timestamp(1_800_000_000_000)), shard::encode(&records), shard::encode(&records[..0].to_vec())];
    let parts = parts.map(|part| [&(part.len() as u64).to_be_bytes(), &part[..]].concat());
    [b"queuebridge backup\n".as_slice(), &FORMAT_VERSION.to_be_bytes(), &parts.concat()].concat()
}

fn gzip(content: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::none());
    encoder.write_all(content).and_then(|()| encoder.finish()).expect("a vector takes every write")
}

/// What is inside a backup's gzip, and a whole file.
pub fn backup_samples() -> Vec<Input> {
    vec![vec![backup_content(), gzip(&backup_content())]]
}

/// A damaged file is refused, or reads as it was written. Even with the right checksum, no more is read than is there.
pub fn backup(input: &[Vec<u8>]) -> bool {
    let verify = |bytes: &[u8]| {
        let mut file = tempfile::NamedTempFile::new().expect("there is a folder for temporary files");
        file.write_all(bytes).expect("it has room");
        engine::backup::verify(file.path(), || ()).ok().map(|contents| (contents.records, contents.bytes))
    };
    let (vouched, found) = (verify(&gzip(&input[0])), verify(&input[1]));
    assert!(vouched.is_none_or(|(records, bytes)| records + bytes <= input[0].len() as u64));
    assert!(found.is_none_or(|found| found == (2, "definition".len() as u64)), "{found:?}");
    vouched.is_some() && found.is_some()
}
