//! The unit of atomicity: queues, timed tasks and the transfers between them, as a pure state machine.
//!
//! Commands and the time go in; writes, loads and outputs come out. There is no I/O, clock or randomness here, and
//! nothing depends on the order of a hash table. See [`Shard`] for the calling order.

mod batch;
mod cache;
mod command;
mod garbage;
mod ids;
mod limits;
mod mend;
mod message;
mod peek;
mod queue;
mod record;
mod recovery;
mod shard;
mod task;
mod time;
mod timeline;
mod trail;
mod transfer;

pub use batch::{Batch, Key, Load, Output, Purpose, Read, Records};
pub use command::*;
pub use ids::{QueueAddress, QueueId, RequestId, Seq, ShardId};
pub use limits::Limits;
pub use mend::{Loss, mend};
pub use message::{Attribute, Content, DeduplicationKey, Envelope, GivenUp, GroupKey, Message, NewMessage};
pub use peek::{Delays, Peek, PeekPage, Peeked, Position, Standing};
pub use record::{Corrupt, FORMAT_VERSION, decode, decode_prefix, encode};
pub use shard::Shard;
pub use task::{Lane, LaneSize, Task, TaskKey};
pub use time::Timestamp;
pub use trail::{Change, Clue, Filed, Filing, Mark, Remark, TraceId, Trail};
pub use transfer::{Bounce, Effect, Fallback, Outcome, Source, Step, Verdict};
