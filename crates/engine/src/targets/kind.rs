//! What an ARN names, who serves it, and how much one call to it takes.

use std::fmt;
use std::sync::Arc;

use outbound::remote::Remote;
use wire::Arn;

use crate::engine::Engine;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Queue,
    Bus,
    Function,
    ApiDestination,
    LogGroup,
    Topic,
    StateMachine,
    KinesisStream,
    FirehoseStream,
}

/// Why a target cannot be configured, in words for the caller.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct InvalidTarget(pub String);

/// The most that one call takes (AWS's limits).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BatchLimits {
    pub records: usize,
    pub bytes: usize,
}

/// Each kind's service, and how the resource part of its ARN starts.
const KINDS: [(Kind, &str, &str); 9] = [
    (Kind::Queue, "sqs", ""),
    (Kind::Bus, "events", "event-bus/"),
    (Kind::Function, "lambda", "function:"),
    (Kind::ApiDestination, "events", "api-destination/"),
    (Kind::LogGroup, "logs", "log-group:"),
    (Kind::Topic, "sns", ""),
    (Kind::StateMachine, "states", "stateMachine:"),
    (Kind::KinesisStream, "kinesis", "stream/"),
    (Kind::FirehoseStream, "firehose", "deliverystream/"),
];

impl Kind {
    /// The kind of `arn`, if this server or a configured remote can deliver to it.
    pub fn served(engine: &Engine, arn: &str) -> Result<Self, InvalidTarget> {
        let (_, kind) = Self::parse(arn)?;
        let is_local = matches!(kind, Self::Queue | Self::Bus | Self::Function | Self::ApiDestination | Self::LogGroup);
        if is_local || kind.remote(engine, arn).is_some() { Ok(kind) } else { Err(kind.unserved(arn)) }
    }

    pub fn parse(text: &str) -> Result<(Arn, Self), InvalidTarget> {
        let arn: Arn = text.parse().map_err(|error| InvalidTarget(format!("{text} is not valid: {error}.")))?;
        let is_named = |prefix| arn.resource.strip_prefix(prefix).is_some_and(|name: &str| !name.is_empty());
        match KINDS.into_iter().find(|(_, service, prefix)| arn.service == *service && is_named(*prefix)) {
            Some((kind, ..)) => Ok((arn, kind)),
            None => Err(InvalidTarget(format!(
                "queuebridge does not support {text} as a target. It delivers to queues, event buses, functions, API \
                 destinations and log groups, and through a remote to SNS, Step Functions, Kinesis and Firehose."
            ))),
        }
    }

    pub(super) fn unserved(self, arn: &str) -> InvalidTarget {
        InvalidTarget(format!(
            "queuebridge does not support the {self} {arn} as a target unless a remote serves it. Add one to the \
             config file."
        ))
    }

    /// A function that exists here is called here, whatever remote covers its ARN.
    pub(crate) fn remote<'a>(self, engine: &'a Engine, arn: &str) -> Option<&'a Arc<Remote>> {
        engine.remotes.serving(arn).filter(|_| self != Self::Function || engine.function(arn).is_none())
    }

    /// Whether a batch of records travels as one entry, a JSON array.
    pub fn takes_array(self) -> bool {
        matches!(self, Self::Function | Self::StateMachine)
    }

    pub fn batch_limits(self) -> BatchLimits {
        let (records, bytes) = match self {
            Self::Queue | Self::Bus => (10, 1 << 20),
            Self::Function => (10_000, 6 << 20),
            Self::ApiDestination => (1, 6 << 20),
            Self::LogGroup => (10_000, 1 << 20),
            Self::Topic => (10, 256 << 10),
            Self::StateMachine => (10_000, 256 << 10),
            Self::KinesisStream => (500, 5 << 20),
            Self::FirehoseStream => (500, 4 << 20),
        };
        BatchLimits { records, bytes }
    }

    /// The action that a policy must allow.
    pub fn action(self) -> &'static str {
        match self {
            Self::Queue => crate::queues::SEND_ACTION,
            Self::Bus => crate::buses::PUT_EVENTS,
            Self::Function => "lambda:InvokeFunction",
            Self::ApiDestination => "events:InvokeApiDestination",
            Self::LogGroup => "logs:PutLogEvents",
            Self::Topic => "sns:Publish",
            Self::StateMachine => "states:StartExecution",
            Self::KinesisStream => "kinesis:PutRecords",
            Self::FirehoseStream => "firehose:PutRecordBatch",
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Queue => "queue",
            Self::Bus => "event bus",
            Self::Function => "function",
            Self::ApiDestination => "API destination",
            Self::LogGroup => "log group",
            Self::Topic => "SNS topic",
            Self::StateMachine => "state machine",
            Self::KinesisStream => "Kinesis stream",
            Self::FirehoseStream => "Firehose stream",
        })
    }
}

#[test]
fn an_arn_tells_its_kind() {
    let kind = |service, resource| Kind::parse(&format!("arn:aws:{service}:eu-west-1:1:{resource}")).ok().map(|k| k.1);
    assert_eq!(kind("sqs", "orders"), Some(Kind::Queue));
    assert_eq!(kind("events", "event-bus/default"), Some(Kind::Bus));
    assert_eq!(kind("events", "api-destination/hook/1"), Some(Kind::ApiDestination));
    assert_eq!(kind("lambda", "function:f:live"), Some(Kind::Function));
    assert_eq!([kind("events", "rule/r"), kind("lambda", "function:"), kind("ecs", "cluster/c")], [None; 3]);
}
