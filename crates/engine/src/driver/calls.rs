//! A shard's commands as typed calls. Each returns only once what it did, or saw, is durable.

use std::future::pending;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use shard::{
    Command, Depth, Hide, Lane, LaneSize, NewMessage, Outcome, Peek, PeekPage, Position, QueueId, Receipt,
    ReceiptError, Receive, Received, Reply, Sent, ShardId, Source, Step, Task, TaskKey, Timestamp,
};
use tokio::sync::SemaphorePermit;
use tokio::time::Instant;

use super::{
    CallError, Claims, Driver, Effects, Held, Holder, Miss, Taken, Tenure, UNCOMMITTED_BYTES_MAX, Unavailable,
};

/// Unpacks the reply that belongs to a command.
macro_rules! expect {
    ($reply:expr, $pattern:pat => $value:expr) => {
        match $reply {
            $pattern => Ok($value),
            Reply::Refused(refusal) => Err(CallError::Refused(refusal)),
            other => unreachable!("the shard answered {other:?}"),
        }
    };
}

/// For commands that are refused only when something stored is damaged.
fn unrefused<T>(result: Result<T, CallError>) -> Result<T, Unavailable> {
    result.map_err(Unavailable::damaged)
}

/// Room for a command's bytes. A caller that goes away leaves its command in the batch, so the room stays taken until
/// that batch is committed.
struct Admitted<'a> {
    driver: &'a Driver,
    room: Option<SemaphorePermit<'a>>,
}

impl Drop for Admitted<'_> {
    fn drop(&mut self) {
        let Some((room, driver)) = self.room.take().and_then(|room| Some((room, self.driver.this.upgrade()?))) else {
            return;
        };
        let bytes = room.num_permits();
        room.forget();
        tokio::spawn(async move {
            // Commands keep their order, so this is answered no sooner than the one that was left.
            _ = driver.call(Command::Transfer(Vec::new())).await;
            driver.uncommitted_bytes.add_permits(bytes);
        });
    }
}

impl Driver {
    async fn call(&self, command: Command) -> Result<Reply, Unavailable> {
        Ok(self.exchange(command, &Claims::Nothing, pending::<()>).await?.1)
    }

    /// For a command that changes nothing. One that was waiting for the store when its shard moved follows it.
    async fn read(&self, command: impl Fn() -> Command) -> Result<Reply, Unavailable> {
        match self.exchange(command(), &Claims::Nothing, pending::<()>).await {
            Err(Miss::Lost) => Box::pin(self.call(command())).await,
            outcome => Ok(outcome?.1),
        }
    }

    /// For a command that brings new data. It waits until there is room for that.
    async fn call_with(&self, bytes: usize, command: Command) -> Result<Reply, Unavailable> {
        let room = self.uncommitted_bytes.acquire_many(bytes.min(UNCOMMITTED_BYTES_MAX) as u32).await;
        let mut admitted = Admitted { driver: self, room: Some(room.expect("the semaphore is never closed")) };
        let reply = self.call(command).await;
        admitted.room = None;
        reply
    }

    pub async fn send(&self, queue: QueueId, messages: Vec<NewMessage>) -> Result<Vec<Sent>, CallError> {
        let bytes = messages.iter().map(|message| message.stored.len()).sum();
        expect!(self.call_with(bytes, Command::Send(queue, messages)).await?, Reply::Sent(sent) => sent)
    }

    /// Waits for a message for up to `wait`, in real time. Dropping the future withdraws the receive.
    pub async fn receive(
        self: &Arc<Self>,
        queue: QueueId,
        receive: Receive,
        wait: Duration,
    ) -> Result<Vec<Received>, CallError> {
        Ok(self.poll(queue, receive, wait).await?.1)
    }

    /// Like [`receive`](Self::receive), for [`Hide::UntilSettled`].
    pub async fn hold(
        self: &Arc<Self>,
        queue: QueueId,
        receive: Receive,
        wait: Duration,
    ) -> Result<Vec<Held>, CallError> {
        let (holder, messages) = self.poll(queue, Receive { hide: Hide::UntilSettled, ..receive }, wait).await?;
        Ok(messages.into_iter().map(|message| Held::new(self, &holder, queue, message)).collect())
    }

    async fn poll(
        &self,
        queue: QueueId,
        receive: Receive,
        wait: Duration,
    ) -> Result<(Holder, Vec<Received>), CallError> {
        let claims = match receive.hide {
            Hide::UntilSettled => Claims::Messages(queue),
            Hide::For { .. } => Claims::Receipts(queue),
        };
        let (end, stopping) = (Instant::now() + wait, &self.halt.stopping);
        let mut is_first = true;
        loop {
            // A long poll that starts during shutdown still gets what is there.
            let waits = !wait.is_zero() && Instant::now() < end && !stopping.is_cancelled();
            let enough = || async move {
                if waits { _ = tokio::time::timeout_at(end, stopping.cancelled()).await } else { pending().await }
            };
            let command = Command::Receive(queue, Receive { wait: waits, ..receive.clone() });
            match self.exchange(command, &claims, enough).await {
                Ok((holder, reply)) => return expect!(reply, Reply::Received(messages) => (holder, messages)),
                // The poll follows its shard. What it may have received comes back when its timeout ends.
                Err(Miss::Lost) if waits || is_first => is_first = false,
                Err(_) => return Err(Unavailable.into()),
            }
        }
    }

    pub async fn delete(
        &self,
        queue: QueueId,
        receipts: Vec<Receipt>,
    ) -> Result<Vec<Result<(), ReceiptError>>, CallError> {
        expect!(self.call(Command::Delete(queue, receipts)).await?, Reply::Settled(results) => results)
    }

    pub async fn change_visibility(
        &self,
        queue: QueueId,
        changes: Vec<(Receipt, Duration)>,
    ) -> Result<Vec<Result<(), ReceiptError>>, CallError> {
        expect!(self.call(Command::ChangeVisibility(queue, changes)).await?, Reply::Settled(results) => results)
    }

    pub(crate) async fn undo_receives(
        &self,
        queue: QueueId,
        receipts: Vec<Receipt>,
        visible_at: Timestamp,
    ) -> Result<(), CallError> {
        expect!(self.call(Command::UndoReceives(queue, receipts, visible_at)).await?, Reply::Done => ())
    }

    pub async fn depth(&self, queue: QueueId) -> Result<Depth, CallError> {
        expect!(self.read(|| Command::Depth(queue)).await?, Reply::Depth(depth) => depth)
    }

    pub(crate) async fn peek(&self, queue: QueueId, peek: Peek) -> Result<PeekPage, CallError> {
        expect!(self.read(|| Command::Peek(queue, peek)).await?, Reply::Peeked(page) => page)
    }

    /// Deletes messages that were peeked at, all or none.
    pub(crate) async fn discard(&self, queue: QueueId, positions: Vec<Position>) -> Result<Outcome, CallError> {
        let step = Step { source: Source::Outside, effects: Vec::new() };
        expect!(self.call(Command::Extract { queue, positions, step }).await?, Reply::Transferred(all) => all[0])
    }

    pub async fn purge(&self, queue: QueueId, spacing: Duration) -> Result<(), CallError> {
        expect!(self.call(Command::Purge { queue, spacing }).await?, Reply::Done => ())
    }

    /// Makes new work happen, all or none.
    pub async fn apply(&self, effects: Effects) -> Result<(), Unavailable> {
        let bytes = crate::buses::fan_out::weight(&effects);
        self.call_with(bytes, Command::Transfer(vec![Step { source: Source::Outside, effects }])).await.map(drop)
    }

    pub(crate) async fn accept(&self, from: ShardId, tasks: Vec<Task>) -> Result<(), Unavailable> {
        unrefused(expect!(self.call(Command::Accept { from, tasks }).await?, Reply::Done => ()))
    }

    /// Takes due tasks from one load of the shard on this node.
    pub(super) async fn take(
        self: &Arc<Self>,
        holder: &Holder,
        tenure: &Tenure,
        lane: &Lane,
        max: usize,
    ) -> Result<Vec<Taken>, Unavailable> {
        let (command, claims) = (Command::Take { lane: lane.clone(), max }, Claims::Tasks(lane.clone()));
        let (_, reply) = self.exchange_with(holder, command, &claims).await?;
        let tasks = unrefused(expect!(reply, Reply::Tasks { tasks, .. } => tasks))?;
        Ok(tasks.into_iter().map(|task| Taken::new(self, holder, lane, task).within(tenure)).collect())
    }

    /// Takes a page of tasks, due or not, passing over those that are taken. Also returns where the next page starts.
    pub async fn take_range(
        self: &Arc<Self>,
        lane: &Lane,
        range: Range<TaskKey>,
        max: usize,
    ) -> Result<(Vec<Taken>, Option<TaskKey>), Unavailable> {
        self.claim_tasks(lane, Command::Browse { lane: lane.clone(), range, max, take: true }).await
    }

    /// Takes those of these tasks that exist and are not taken, due or not.
    pub(crate) async fn take_keys(
        self: &Arc<Self>,
        lane: &Lane,
        keys: Vec<TaskKey>,
    ) -> Result<Vec<Taken>, Unavailable> {
        Ok(self.claim_tasks(lane, Command::TakeKeys { lane: lane.clone(), keys }).await?.0)
    }

    async fn claim_tasks(
        self: &Arc<Self>,
        lane: &Lane,
        command: Command,
    ) -> Result<(Vec<Taken>, Option<TaskKey>), Unavailable> {
        let (holder, reply) = self.exchange(command, &Claims::Tasks(lane.clone()), pending::<()>).await?;
        let (tasks, next) = unrefused(expect!(reply, Reply::Tasks { tasks, next } => (tasks, next)))?;
        Ok((tasks.into_iter().map(|task| Taken::new(self, &holder, lane, task)).collect(), next))
    }

    /// Reads a page of tasks, and returns where the next page starts.
    pub async fn browse(
        &self,
        lane: Lane,
        range: Range<TaskKey>,
        max: usize,
    ) -> Result<(Vec<Task>, Option<TaskKey>), Unavailable> {
        let reply =
            self.read(|| Command::Browse { lane: lane.clone(), range: range.clone(), max, take: false }).await?;
        unrefused(expect!(reply, Reply::Tasks { tasks, next } => (tasks, next)))
    }

    pub async fn measure_lane(&self, lane: Lane) -> Result<LaneSize, Unavailable> {
        unrefused(expect!(self.call(Command::MeasureLane(lane)).await?, Reply::LaneSize(size) => size))
    }

    pub async fn drop_lane(&self, lane: Lane) -> Result<(), Unavailable> {
        self.call(Command::DropLane(lane)).await.map(drop)
    }

    pub async fn notes(&self, prefix: String) -> Result<Vec<(String, Bytes)>, Unavailable> {
        unrefused(expect!(self.call(Command::Notes(prefix)).await?, Reply::Notes(notes) => notes))
    }
}
