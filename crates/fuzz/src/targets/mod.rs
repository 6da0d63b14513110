//! Every parser, with its samples and the promises that are checked beside "it does not panic".

mod events;
mod expressions;
mod requests;
mod shards;
mod stacks;
mod stored;

use std::borrow::Cow;

use crate::{Input, Target};

/// A target whose samples are the lines of a file, with tabs between their parts.
macro_rules! listed {
    ($name:literal, $check:path) => {
        Target { name: $name, samples: || lines(include_str!(concat!("../../samples/", $name, ".tsv"))), check: $check }
    };
}

pub static TARGETS: [Target; 20] = [
    listed!("json", events::json),
    listed!("pattern", events::pattern),
    listed!("path", events::path),
    listed!("template", events::template),
    listed!("schedule", expressions::schedule),
    listed!("math", expressions::math),
    listed!("arn", expressions::arn),
    listed!("policy", expressions::policy),
    listed!("query", requests::request),
    listed!("aws-json", requests::request),
    listed!("rest", requests::request),
    Target { name: "cbor", samples: requests::cbor_samples, check: requests::cbor },
    Target { name: "signature", samples: requests::signed_samples, check: requests::signature },
    Target { name: "receipt", samples: requests::receipt_samples, check: requests::receipt },
    Target { name: "stack", samples: stacks::samples, check: stacks::stack },
    Target { name: "message", samples: stored::message_samples, check: stored::message },
    Target { name: "shard", samples: shards::samples, check: shards::shard },
    Target { name: "frame", samples: stored::frame_samples, check: stored::frame },
    Target { name: "page", samples: stored::page_samples, check: stored::page },
    Target { name: "backup", samples: stored::backup_samples, check: stored::backup },
];

fn lines(file: &str) -> Vec<Input> {
    file.lines().map(|line| line.split('\t').map(Vec::from).collect()).collect()
}

fn texts<const N: usize>(input: &[Vec<u8>]) -> [Cow<'_, str>; N] {
    std::array::from_fn(|part| String::from_utf8_lossy(&input[part]))
}

/// By serde_json, which in this way takes any depth, any number and half a surrogate pair, as the RFC's grammar does.
fn is_json(text: &str) -> bool {
    serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok()
}
