//! What nodes send each other: numbered requests and their responses, each a length and a postcard record.
//!
//! Nodes of one cluster have the same format version, so a change here needs a new one.

use std::io;
use std::time::Duration;

use bytes::{BufMut, Bytes, BytesMut};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use shard::{Reply, ShardId};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader, BufWriter, ReadHalf, WriteHalf};
use tokio::sync::mpsc;
use tokio::time::timeout;

use super::tls::Stream;
use crate::driver::Claims;

/// The first byte of a node's connection. No HTTP request or TLS record starts with it.
pub const PEER_MARK: u8 = 0xB7;

/// An idle end sends an empty frame this often.
const PING_INTERVAL: Duration = Duration::from_secs(1);
/// After this, the other end is taken to be frozen or cut off (ours).
const SILENCE_MAX: Duration = Duration::from_secs(5);
const BUFFER_BYTES: usize = 64 << 10;
/// Frames that share one flush at most.
const FRAMES_AT_ONCE: usize = 256;

#[derive(Serialize, Deserialize)]
pub(super) struct Call<C> {
    pub id: u64,
    pub catalog_version: u64,
    pub request: Request<C>,
}

/// `C` is a command, or a reference to one.
#[derive(Serialize, Deserialize)]
pub(crate) enum Request<C> {
    /// With an `incarnation`, only that load of the shard may take it.
    Command {
        shard: ShardId,
        incarnation: Option<u64>,
        command: C,
        claims: Claims,
    },
    /// A [`Response::Reply`] once it is the sender's, which it stays until it is withdrawn.
    Turn {
        shard: ShardId,
        name: String,
    },
    /// Ends an earlier request's wait or turn.
    Withdraw(u64),
    /// A [`Question`](super::Question), in JSON.
    Ask {
        name: String,
        question: String,
    },
    /// Nothing but what every request brings about.
    CatchUp,
    LookAgain,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Response {
    Reply {
        incarnation: u64,
        reply: Reply,
    },
    Answer(String),
    Done,
    /// Nothing was done.
    NotHere,
    /// What was asked may or may not have been done.
    Lost,
}

pub(super) fn split(stream: Stream) -> (BufReader<ReadHalf<Stream>>, BufWriter<WriteHalf<Stream>>) {
    let (reader, writer) = tokio::io::split(stream);
    (BufReader::with_capacity(BUFFER_BYTES, reader), BufWriter::with_capacity(BUFFER_BYTES, writer))
}

/// Sends all that has gathered in one go, until the senders have gone.
pub(super) async fn write_all(
    mut writer: impl AsyncWrite + Unpin,
    mut outgoing: mpsc::UnboundedReceiver<Bytes>,
) -> io::Result<()> {
    let mut frames = Vec::new();
    loop {
        match timeout(PING_INTERVAL, outgoing.recv_many(&mut frames, FRAMES_AT_ONCE)).await {
            Ok(0) => return Ok(()),
            Ok(_) => {}
            Err(_) => frames.push(Bytes::new()),
        }
        for frame in frames.drain(..) {
            writer.write_u32(frame.len().try_into().map_err(io::Error::other)?).await?;
            writer.write_all(&frame).await?;
        }
        writer.flush().await?;
    }
}

pub(super) async fn read<T: DeserializeOwned>(reader: &mut (impl AsyncRead + Unpin)) -> io::Result<T> {
    let length = loop {
        if let length @ 1.. = timeout(SILENCE_MAX, reader.read_u32()).await?? {
            break length as usize;
        }
    };
    let mut frame = BytesMut::with_capacity(length).limit(length);
    while frame.has_remaining_mut() {
        if timeout(SILENCE_MAX, reader.read_buf(&mut frame)).await?? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    shard::decode(frame.get_ref()).map_err(io::Error::other)
}
