//! Brings a command to its shard, on this node or another, and its reply back.
//!
//! A command is sent again only when it is known not to have been taken. One whose fate is unknown fails.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use shard::{Command, Lane, QueueId, Reply, Source, Step};

use super::{Driver, Submitted, Unavailable};
use crate::cluster::{Link, Request, Response, Ticket};

/// How long a command waits for a shard that is between nodes (ours). An SDK's three tries outlast a takeover.
const MOVE_PATIENCE: Duration = Duration::from_secs(5);
/// How often it looks for the shard meanwhile.
const MOVE_POLL: Duration = Duration::from_millis(20);

/// One load of a shard. What was claimed from it can be settled only there.
#[derive(Clone)]
pub(crate) struct Holder {
    /// `None` on this node. A link's end gives back what was claimed over it.
    link: Option<Arc<Link>>,
    pub incarnation: u64,
}

impl Holder {
    pub fn here(incarnation: u64) -> Self {
        Self { link: None, incarnation }
    }

    pub fn there(ticket: &Ticket, incarnation: u64) -> Self {
        Self { link: Some(ticket.link().clone()), incarnation }
    }
}

impl PartialEq for Holder {
    fn eq(&self, other: &Self) -> bool {
        self.incarnation == other.incarnation
            && self.link.as_ref().map(Arc::as_ptr) == other.link.as_ref().map(Arc::as_ptr)
    }
}

/// What a reply obliges its receiver to settle.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Claims {
    Nothing,
    /// Nothing, but the command is a receive, which can be withdrawn.
    Receipts(QueueId),
    Messages(QueueId),
    Tasks(Lane),
}

impl Claims {
    /// How to give back all that `reply` brings.
    pub fn releases(&self, reply: &Reply) -> Vec<Source> {
        match (self, reply) {
            (&Self::Messages(queue), Reply::Received(messages)) => {
                messages.iter().map(|message| Source::released_message(queue, message.receipt.seq)).collect()
            }
            (Self::Tasks(lane), Reply::Tasks { tasks, .. }) => {
                tasks.iter().map(|task| Source::released_task(lane, task.key)).collect()
            }
            _ => Vec::new(),
        }
    }
}

/// Why there is no reply.
pub(crate) enum Miss {
    /// The node does not have the shard, and did nothing.
    NotThere,
    /// The command may or may not have taken effect.
    Lost,
}

impl From<Miss> for Unavailable {
    fn from(_: Miss) -> Self {
        Self
    }
}

pub(super) enum Sent {
    Here(Submitted),
    There(Ticket),
}

impl Sent {
    pub async fn reply(&mut self) -> Result<(Holder, Reply), Miss> {
        match self {
            Self::Here(submitted) => {
                let reply = (&mut submitted.reply).await.map_err(|_| Miss::Lost)?;
                Ok((Holder::here(submitted.incarnation), reply))
            }
            Self::There(ticket) => match ticket.response().await {
                Response::Reply { incarnation, reply } => Ok((Holder::there(ticket, incarnation), reply)),
                Response::NotHere => Err(Miss::NotThere),
                _ => Err(Miss::Lost),
            },
        }
    }
}

/// A command whose caller may go away. It is then withdrawn, or what it claimed is given back.
pub(crate) struct Pending<'a> {
    driver: &'a Driver,
    sent: Option<Sent>,
    claims: &'a Claims,
}

impl<'a> Pending<'a> {
    pub fn here(driver: &'a Driver, submitted: Submitted, claims: &'a Claims) -> Self {
        Self { driver, sent: Some(Sent::Here(submitted)), claims }
    }

    /// A receive that is still waiting when `enough` ends is withdrawn, and then brings nothing.
    pub async fn finish(mut self, enough: impl Future) -> Result<(Holder, Reply), Miss> {
        let sent = self.sent.as_mut().expect("it is taken only at the end");
        let outcome = tokio::select! {
            biased;
            outcome = sent.reply() => outcome,
            _ = enough => {
                withdraw(self.driver, sent, self.claims);
                sent.reply().await
            }
        };
        self.sent = None;
        outcome
    }
}

fn withdraw(driver: &Driver, sent: &Sent, claims: &Claims) {
    if let Claims::Receipts(queue) | Claims::Messages(queue) = *claims {
        match sent {
            Sent::Here(submitted) => driver.withdraw(queue, submitted.request),
            Sent::There(ticket) => ticket.withdraw(),
        }
    }
}

impl Drop for Pending<'_> {
    fn drop(&mut self) {
        let Some(mut sent) = self.sent.take() else { return };
        withdraw(self.driver, &sent, self.claims);
        if let (Claims::Messages(_) | Claims::Tasks(_), Some(driver)) = (self.claims, self.driver.this.upgrade()) {
            let claims = self.claims.clone();
            tokio::spawn(async move {
                if let Ok((holder, reply)) = sent.reply().await {
                    driver.give_back(&holder, claims.releases(&reply));
                }
            });
        }
    }
}

impl Driver {
    /// Submits a command to one load of the shard, at once, so that commands keep their order.
    pub(super) fn submit_to(&self, holder: &Holder, command: Command, claims: &Claims) -> Result<Sent, Unavailable> {
        let incarnation = Some(holder.incarnation);
        Ok(match &holder.link {
            None => Sent::Here(self.submit_here(incarnation, command).map_err(|_| Unavailable)?),
            Some(link) => Sent::There(link.send(self.request(incarnation, &command, claims))),
        })
    }

    pub(crate) fn give_back(&self, holder: &Holder, releases: impl IntoIterator<Item = Source>) {
        let steps: Vec<_> = releases.into_iter().map(|source| Step { source, effects: Vec::new() }).collect();
        if !steps.is_empty() {
            // If that load is over, they have gone back already.
            _ = self.submit_to(holder, Command::Transfer(steps), &Claims::Nothing);
        }
    }

    /// A call to one load of the shard.
    pub(super) async fn exchange_with(
        &self,
        holder: &Holder,
        command: Command,
        claims: &Claims,
    ) -> Result<(Holder, Reply), Miss> {
        let sent = self.submit_to(holder, command, claims).map_err(|_| Miss::NotThere)?;
        Pending { driver: self, sent: Some(sent), claims }.finish(pending::<()>()).await
    }

    /// A call to the shard, wherever it is. See [`Pending::finish`] for `enough`.
    pub(super) async fn exchange<F: Future>(
        &self,
        command: Command,
        claims: &Claims,
        enough: impl Fn() -> F,
    ) -> Result<(Holder, Reply), Miss> {
        match self.submit_here(None, command) {
            Ok(submitted) => Pending::here(self, submitted, claims).finish(enough()).await,
            // Boxed, because a waiting poll takes as much memory as its largest step.
            Err(command) => Box::pin(self.forward(*command, claims, enough)).await,
        }
    }

    async fn forward<F: Future>(
        &self,
        mut command: Command,
        claims: &Claims,
        enough: impl Fn() -> F,
    ) -> Result<(Holder, Reply), Miss> {
        let mut search = self.search();
        while let Some(found) = search.next().await {
            let sent = match found {
                Some(link) => Sent::There(link.send(self.request(None, &command, claims))),
                None => match self.submit_here(None, command) {
                    Ok(submitted) => return Pending::here(self, submitted, claims).finish(enough()).await,
                    Err(refused) => {
                        command = *refused;
                        continue;
                    }
                },
            };
            match (Pending { driver: self, sent: Some(sent), claims }).finish(enough()).await {
                Err(Miss::NotThere) => {}
                outcome => return outcome,
            }
        }
        Err(Miss::NotThere)
    }

    fn request<'a>(&self, incarnation: Option<u64>, command: &'a Command, claims: &Claims) -> Request<&'a Command> {
        Request::Command { shard: self.id, incarnation, command, claims: claims.clone() }
    }

    pub(super) fn search(&self) -> Search<'_> {
        Search { driver: self, deadline: tokio::time::Instant::now() + MOVE_PATIENCE, has_missed: false }
    }
}

/// Follows a shard from node to node, for a limited time.
pub(super) struct Search<'a> {
    driver: &'a Driver,
    deadline: tokio::time::Instant,
    has_missed: bool,
}

impl Search<'_> {
    /// The next place to try: `Some(None)` is this node. `None` when it is time to give up.
    pub async fn next(&mut self) -> Option<Option<Arc<Link>>> {
        let Self { driver, deadline, has_missed } = self;
        let find = async {
            loop {
                if std::mem::replace(has_missed, true) {
                    driver.cluster.as_ref().filter(|cluster| cluster.is_in_touch())?.look_again();
                    tokio::time::sleep(MOVE_POLL).await;
                }
                if driver.is_here() {
                    return Some(None);
                }
                if let Some(link) = driver.cluster.as_ref()?.link_to_owner(driver.id).await {
                    return Some(Some(link));
                }
            }
        };
        tokio::time::timeout_at(*deadline, find).await.ok().flatten()
    }
}
