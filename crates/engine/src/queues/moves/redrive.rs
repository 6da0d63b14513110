//! A redrive: a move task that sends chosen dead letters back to their queue, their rule's or schedule's target, or their function.
//!
//! It peeks its way through the messages that the queue had at the start, so the rest are not touched, and one that
//! comes straight back is not met again. A page's letters leave the queue in the commit that sends them on and stores
//! the new position.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use shard::{GroupKey, Outcome, Peek, Position, Seq, Standing};

use super::origin::{Origins, Stays};
use super::{MoveTask, Status};
use crate::access::Identity;
use crate::buses::fan_out;
use crate::driver::{CallError, Effects, Taken};
use crate::engine::Engine;
use crate::queues::Queue;
use crate::queues::browse::{Letter, PAGE_MESSAGES, Selection};

/// Lines in each list of a report (ours). What has no line of its own is counted in a last one.
const TALLIES_MAX: usize = 20;
/// FIFO groups that one redrive can hold back (ours). One more ends it.
const BLOCKED_GROUPS_MAX: usize = 10_000;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Redrive {
    /// Only the report is made.
    pub is_dry_run: bool,
    pub report: Report,
    /// Dropped when it ends.
    pub(super) course: Option<Course>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Report {
    pub scanned: u64,
    /// By the ARN of the queue or the target.
    pub sent: Vec<Tally>,
    /// Selected messages that stay, by the reason.
    pub left: Vec<Tally>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Tally {
    pub what: String,
    pub count: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Course {
    selection: Selection,
    from: Position,
    before: Seq,
    /// FIFO groups in which a selected message stays, and which later ones may not overtake.
    blocked: BTreeSet<GroupKey>,
}

impl Redrive {
    pub async fn new(
        engine: &Engine,
        queue: &Queue,
        selection: Selection,
        is_dry_run: bool,
    ) -> Result<Self, wire::Error> {
        let delayed = queue.count_delayed(engine, &selection).await?;
        let what = "It is still delayed. Redrive again when it is visible.".into();
        let report = Report {
            left: Vec::from_iter((delayed > 0).then_some(Tally { what, count: delayed })),
            ..Report::default()
        };
        let before = queue.peek_at_none(engine).await?.end;
        let course = Course { selection, from: Position::default(), before, blocked: BTreeSet::new() };
        Ok(Self { is_dry_run, report, course: Some(course) })
    }
}

fn count(tallies: &mut Vec<Tally>, what: &str) {
    let is_listed = tallies.iter().any(|tally| tally.what == what);
    let what = if is_listed || tallies.len() < TALLIES_MAX { what } else { "Others" };
    match tallies.iter_mut().find(|tally| tally.what == what) {
        Some(tally) => tally.count += 1,
        None => tallies.push(Tally { what: what.into(), count: 1 }),
    }
}

impl Report {
    /// For a message that was counted as sent to a queue which had been deleted when it arrived.
    pub(super) fn note_return(&mut self, destination_arn: &str) {
        if let Some(tally) = self.sent.iter_mut().find(|tally| tally.what == destination_arn) {
            tally.count -= 1;
        }
        self.sent.retain(|tally| tally.count > 0);
        count(&mut self.left, &Stays::missing("queue", destination_arn).0);
    }
}

/// What leaves the queue in one commit, and what follows from it.
#[derive(Default)]
struct Batch {
    positions: Vec<Position>,
    effects: Effects,
}

/// Commits one page of at most `page_max` messages. The running task is the first of `history`.
pub(super) async fn step(
    engine: &Engine,
    mover: &Identity,
    source: &Queue,
    mut history: Vec<MoveTask>,
    job: Taken,
    page_max: &mut usize,
) -> Result<(), CallError> {
    let (task, now) = (&mut history[0], engine.clock.now());
    let Batch { positions, mut effects } = plan(engine, mover, source, task, *page_max).await?;
    let due = (task.status == Status::Running).then(|| now + task.pace(positions.len()));
    effects.push(source.record_moves(history));
    let payload = job.payload.clone();
    let settlement = match due {
        Some(due) => job.postpone(due, payload, effects),
        None => job.finish(effects),
    };
    // If someone else has taken one of the messages, nothing has happened. A smaller page is less likely to lose again.
    let outcome = settlement.commit_extracting(source.address.id, positions).await?;
    *page_max = if outcome == Outcome::Applied { (*page_max * 2).min(PAGE_MESSAGES) } else { page_max.div_ceil(4) };
    Ok(())
}

/// Leaves `task` as it will be once the batch has moved.
async fn plan(
    engine: &Engine,
    mover: &Identity,
    source: &Queue,
    task: &mut MoveTask,
    page_max: usize,
) -> Result<Batch, CallError> {
    let Some(Redrive { is_dry_run, report, course: Some(course) }) = &mut task.redrive else {
        unreachable!("a running redrive has a course")
    };
    let Ok(selector) = course.selection.compile().map_err(|error| task.status = Status::Failed(error.message().into()))
    else {
        return Ok(Batch::default());
    };
    // At a low rate, most of a whole page would be read again for each of its messages.
    let allowance = task.rate.filter(|_| !*is_dry_run && course.selection.is_everything());
    let max = allowance.map_or(page_max, |rate| page_max.min(rate as usize));
    let peek = Peek { from: course.from, before: Some(course.before), max };
    let page = engine.shard(source.address.shard).peek(source.address.id, peek).await?;
    let mut origins = Origins::new(engine, mover, source, task.id, *is_dry_run);
    let (mut batch, mut bytes, mut next) = (Batch::default(), 0, page.next);
    for letter in page.messages.into_iter().map(|peeked| Letter::open(engine, peeked)) {
        let is_allowance_spent = task.rate.is_some_and(|rate| batch.positions.len() >= rate as usize);
        if is_allowance_spent || bytes >= fan_out::COMMIT_BYTES_MAX {
            next = letter.peeked.position;
            break;
        }
        report.scanned += 1;
        if selector.admits(source, &letter) == Some(false) {
            continue;
        }
        let group = letter.envelope().group.filter(|_| source.attributes.fifo).map(GroupKey::of);
        let sent = if matches!(letter.peeked.standing, Standing::InFlight { .. }) {
            Err(Stays("It is in flight. Redrive again when it is visible.".into()))
        } else if group.is_some_and(|group| course.blocked.contains(&group)) {
            Err(Stays("An earlier message of its FIFO group stays, and it may not overtake that.".into()))
        } else {
            origins.send_back(&letter)
        };
        match sent {
            Ok((destination, effects)) => {
                count(&mut report.sent, &destination);
                task.moved += 1;
                if !*is_dry_run {
                    bytes += fan_out::weight(&effects);
                    batch.positions.extend(letter.peeked.position);
                    batch.effects.extend(effects);
                }
            }
            Err(Stays(reason)) => {
                count(&mut report.left, &reason);
                course.blocked.extend(group);
            }
        }
    }
    match next {
        None => task.status = Status::Completed,
        Some(_) if course.blocked.len() > BLOCKED_GROUPS_MAX => {
            task.status = Status::Failed(format!("Messages of over {BLOCKED_GROUPS_MAX} FIFO groups had to stay."));
        }
        Some(next) => course.from = next,
    }
    Ok(batch)
}
