//! Serves another node's link. When it ends, that node's waits are withdrawn, and what it had claimed goes back.

use std::collections::{HashMap, HashSet};
use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;
use shard::{Command, Reply, ShardId, Source};
use tokio::net::TcpStream;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::frames::{self, Call, Request, Response};
use super::tls::Stream;
use super::{Census, Cluster, questions};
use crate::driver::{Claims, Driver, Holder, Pending, Turn};
use crate::engine::Engine;

/// How long a connection has to prove that it is a node's (ours).
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(2);

impl Engine {
    /// Takes a connection whose [`PEER_MARK`](super::PEER_MARK) has been read. Returns once it is admitted or refused.
    pub async fn receive_peer(self: &Arc<Self>, socket: TcpStream) {
        let Some(cluster) = &self.cluster else { return };
        match tokio::time::timeout(HANDSHAKE_TIMEOUT, cluster.admit(socket)).await.map_err(io::Error::from).flatten() {
            Ok(stream) => _ = cluster.visits.spawn(serve(self.clone(), cluster.clone(), stream)),
            Err(error) => tracing::debug!("a connection was not taken for a node's: {error}"),
        }
    }
}

impl Cluster {
    async fn admit(&self, socket: TcpStream) -> io::Result<Stream> {
        let (key, stream) = self.tls.accept(socket).await?;
        let knows = |census: &Census| census.nodes.iter().any(|node| node.card.public_key == key);
        let mut beats = self.beats.subscribe();
        if !knows(&beats.borrow().census) {
            // It may have enrolled a moment ago. Otherwise the time runs out.
            self.look_again();
            beats.wait_for(|beat| knows(&beat.census)).await.map_err(io::Error::other)?;
        }
        Ok(stream)
    }
}

/// What one link has under way here.
struct Visit {
    engine: Arc<Engine>,
    responses: mpsc::UnboundedSender<Bytes>,
    /// Ends every wait and turn.
    ended: CancellationToken,
    withdrawals: Mutex<HashMap<u64, CancellationToken>>,
    /// How to give back each message and task that the other node has claimed from a load of a shard.
    loans: Mutex<HashSet<(ShardId, u64, Source)>>,
}

async fn serve(engine: Arc<Engine>, cluster: Arc<Cluster>, stream: Stream) {
    let ((mut reader, writer), (responses, outgoing)) = (frames::split(stream), mpsc::unbounded_channel());
    let (ended, withdrawals, loans) = Default::default();
    let visit = Arc::new(Visit { engine, responses, ended, withdrawals, loans });
    visit.respond(0, Response::Done);
    let read_all = async {
        loop {
            let Call { id, catalog_version, request } = frames::read(&mut reader).await?;
            let is_behind = || visit.engine.catalog.version() < catalog_version;
            if is_behind() && (visit.engine.follow_catalog().await.is_err() || is_behind()) {
                // Skipping one request could leave a claim unsettled for good.
                return Err(io::Error::other("the catalog cannot be read"));
            }
            visit.take(&cluster, id, request);
        }
    };
    let ended: io::Result<()> = tokio::select! {
        ended = read_all => ended,
        ended = frames::write_all(writer, outgoing) => ended,
    };
    tracing::debug!("another node's connection has ended: {ended:?}");
    visit.ended.cancel();
}

impl Visit {
    fn respond(&self, id: u64, response: Response) {
        _ = self.responses.send(shard::encode(&(id, response)));
    }

    /// Submits a command before it returns, so that commands keep their order.
    fn take(self: &Arc<Self>, cluster: &Cluster, id: u64, request: Request<Command>) {
        let driver = |shard: ShardId| self.engine.shards().get(usize::from(shard.0)).filter(|it| it.is_here()).cloned();
        if let Request::Command { shard, incarnation: Some(load), command: Command::Transfer(steps), .. } = &request {
            let mut loans = self.loans.lock();
            steps.iter().for_each(|step| _ = loans.remove(&(*shard, *load, step.source.released())));
        }
        match request {
            Request::Command { shard, incarnation, command, claims } => match driver(shard) {
                Some(driver) => self.submit(id, driver, incarnation, command, claims),
                None => self.respond(id, Response::NotHere),
            },
            Request::Turn { shard, name } => match driver(shard) {
                Some(driver) => self.lend_turn(id, driver, name),
                None => self.respond(id, Response::NotHere),
            },
            Request::Withdraw(earlier) => self.withdrawals.lock().get(&earlier).into_iter().for_each(|it| it.cancel()),
            Request::Ask { name, question } => {
                let visit = self.clone();
                tokio::spawn(async move {
                    let answer = questions::answer(&visit.engine, &name, &question).await;
                    visit.respond(id, answer.map_or(Response::Lost, Response::Answer));
                });
            }
            Request::CatchUp => self.respond(id, Response::Done),
            Request::LookAgain => {
                cluster.look_again();
                self.respond(id, Response::Done);
            }
        }
    }

    fn allow_withdrawal(&self, id: u64) -> CancellationToken {
        self.withdrawals.lock().entry(id).or_insert(self.ended.child_token()).clone()
    }

    fn submit(
        self: &Arc<Self>,
        id: u64,
        driver: Arc<Driver>,
        incarnation: Option<u64>,
        command: Command,
        claims: Claims,
    ) {
        let waits = matches!(&command, Command::Receive(_, receive) if receive.wait);
        let Ok(submitted) = driver.submit_here(incarnation, command) else {
            return self.respond(id, Response::NotHere);
        };
        let (visit, withdrawn) = (self.clone(), waits.then(|| self.allow_withdrawal(id)));
        tokio::spawn(async move {
            let enough = async {
                if let Some(withdrawn) = &withdrawn {
                    withdrawn.cancelled().await
                } else {
                    std::future::pending().await
                }
            };
            let outcome = Pending::here(&driver, submitted, &claims).finish(enough).await;
            if waits {
                visit.withdrawals.lock().remove(&id);
            }
            let Ok((Holder { incarnation, .. }, reply)) = outcome else { return visit.respond(id, Response::Lost) };
            visit.loans.lock().extend(claims.releases(&reply).into_iter().map(|it| (driver.id(), incarnation, it)));
            visit.respond(id, Response::Reply { incarnation, reply });
        });
    }

    fn lend_turn(self: &Arc<Self>, id: u64, driver: Arc<Driver>, name: String) {
        let (visit, withdrawn) = (self.clone(), self.allow_withdrawal(id));
        tokio::spawn(async move {
            let turn = withdrawn.run_until_cancelled(driver.turn_here(&name)).await.flatten();
            let granted = |turn: &Turn| Response::Reply { incarnation: turn.incarnation(), reply: Reply::Done };
            visit.respond(id, turn.as_ref().map_or(Response::NotHere, granted));
            withdrawn.cancelled().await;
            visit.withdrawals.lock().remove(&id);
        });
    }
}

impl Drop for Visit {
    fn drop(&mut self) {
        for (shard, incarnation, release) in self.loans.get_mut().drain() {
            self.engine.shard(shard).give_back(&Holder::here(incarnation), [release]);
        }
    }
}
