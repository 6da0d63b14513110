//! How long the server waits for a client. Time that the server itself takes is never limited here.
//!
//! A connection has one timer, which is moved only when it rings or would ring too late. Prompt requests only ever put
//! the deadline off, so they do not touch it.

use std::io;
use std::num::NonZeroU32;
use std::pin::Pin;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicUsize};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use engine::Limits;
use tokio::time::{Instant, Sleep};

pub fn seconds(count: NonZeroU32) -> Duration {
    Duration::from_secs(count.get().into())
}

/// What a connection is waiting for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Awaited {
    /// The first byte of the first request.
    Opening,
    Head,
    Body,
    /// The server's own work, such as a long poll.
    Handler,
    /// Room to write the answer.
    Reader,
    NextRequest,
}

/// What has happened on a connection. Only its own task touches this; the atomics let that task change threads.
#[derive(Default)]
pub struct Activity {
    stage: AtomicU8,
    is_new_stage: AtomicBool,
    is_write_blocked: AtomicBool,
    has_refused_unread: AtomicBool,
    /// In either direction, since the last look.
    bytes_moved: AtomicUsize,
}

impl Activity {
    pub fn enter(&self, stage: Awaited) {
        self.stage.store(stage as u8, Relaxed);
        self.is_new_stage.store(true, Relaxed);
    }

    pub fn awaited(&self) -> Awaited {
        if self.is_write_blocked.load(Relaxed) { Awaited::Reader } else { self.stage() }
    }

    pub fn refuse_unread(&self) {
        self.has_refused_unread.store(true, Relaxed);
    }

    pub fn has_refused_unread(&self) -> bool {
        self.has_refused_unread.load(Relaxed)
    }

    pub fn stage(&self) -> Awaited {
        use Awaited::*;
        [Opening, Head, Body, Handler, Reader, NextRequest][usize::from(self.stage.load(Relaxed))]
    }

    pub fn received(&self, bytes: usize) {
        self.bytes_moved.fetch_add(bytes, Relaxed);
        if bytes > 0 && matches!(self.stage(), Awaited::Opening | Awaited::NextRequest) {
            self.enter(Awaited::Head);
        }
    }

    pub fn wrote(&self, outcome: Poll<io::Result<usize>>) -> Poll<io::Result<usize>> {
        self.is_write_blocked.store(outcome.is_pending(), Relaxed);
        if let Poll::Ready(Ok(bytes)) = outcome {
            self.bytes_moved.fetch_add(bytes, Relaxed);
        }
        outcome
    }
}

pub struct Patience<'a> {
    limits: &'a Limits,
    awaited: Awaited,
    deadline: Instant,
    alarm: Pin<&'a mut Sleep>,
}

impl<'a> Patience<'a> {
    /// `alarm` is set for the end of the wait for the first byte.
    pub fn new(limits: &'a Limits, alarm: Pin<&'a mut Sleep>) -> Self {
        Self { limits, awaited: Awaited::Opening, deadline: alarm.deadline(), alarm }
    }

    /// Yields what the client failed to do in time. Call it after each poll of the connection.
    pub fn poll_run_out(&mut self, activity: &Activity, cx: &mut Context<'_>) -> Poll<Awaited> {
        let (awaited, bytes) = (activity.awaited(), activity.bytes_moved.swap(0, Relaxed));
        let is_new = activity.is_new_stage.swap(false, Relaxed) || awaited != self.awaited;
        self.awaited = awaited;
        let allowed = match awaited {
            Awaited::Handler => return Poll::Pending,
            Awaited::Opening | Awaited::Head => self.limits.request_head_seconds,
            Awaited::Body | Awaited::Reader => self.limits.transfer_stall_seconds,
            Awaited::NextRequest => self.limits.idle_connection_seconds,
        };
        let renewed = Instant::now() + seconds(allowed);
        self.deadline = match awaited {
            _ if is_new => renewed,
            // Each byte earns the time that it takes at the lowest rate, but no more than one stall can be saved up.
            Awaited::Body | Awaited::Reader => renewed
                .min(self.deadline + Duration::from_secs(bytes as u64) / self.limits.transfer_bytes_per_second.get()),
            // An answer that is made piece by piece is still going out.
            Awaited::NextRequest if bytes > 0 => renewed,
            _ => self.deadline,
        };
        if self.deadline < self.alarm.deadline() {
            self.alarm.as_mut().reset(self.deadline);
        }
        loop {
            ready!(self.alarm.as_mut().poll(cx));
            if self.alarm.deadline() >= self.deadline {
                return Poll::Ready(awaited);
            }
            self.alarm.as_mut().reset(self.deadline);
        }
    }
}
