//! All that outlives the engine's process: time, the store, and the history.

use std::future::pending;
use std::sync::{Arc, Weak};
use std::time::Duration;

use bytes::Bytes;
use engine::{Clock, Simulated, Simulation};
use outbound::function::{NotReached, Response};
use parking_lot::Mutex;
use shard::Timestamp;
use store::Store;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep};

use crate::disk::{Disk, FaultyStore};
use crate::functions;
use crate::history::{Entry, Event, Fault, Item};
use crate::plan::{Plan, Rate, one_in, pick};

const START: Timestamp = Timestamp(1_800_000_000_000);
/// Far more than any run needs, unless the engine spins.
const PAUSES_MAX: u32 = 500_000;
/// Seconds. The longest is beyond every queue's retention.
const JUMPS: [i64; 6] = [2, 45, 600, 600, 3 * 3600, 5 * 24 * 3600];

pub struct World {
    this: Weak<Self>,
    pub plan: Plan,
    pub disk: Disk,
    /// The process has reached the place where it is to die.
    pub crashed: Notify,
    state: Mutex<State>,
}

/// Which faults there are.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Weather {
    #[default]
    Calm,
    /// Those that the process survives.
    Rough,
    Deadly,
}

#[derive(Default)]
struct State {
    weather: Weather,
    /// True time when this process started, and its runtime's own time then.
    origin: (i64, Option<Instant>),
    /// How far the wall clock is ahead, in milliseconds.
    skew: i64,
    server_clock: Option<Clock>,
    pauses: u32,
    crashes_at_pause: Option<u32>,
    items: Item,
    history: Vec<Entry>,
}

impl State {
    fn elapsed(&self) -> i64 {
        self.origin.0 + self.origin.1.map_or(0, |started| started.elapsed().as_millis() as i64)
    }
}

pub fn millis_below(limit: u64) -> Duration {
    Duration::from_millis(fastrand::u64(..limit))
}

impl World {
    pub fn new(plan: Plan) -> Arc<Self> {
        let (disk, crashed, state) = Default::default();
        Arc::new_cyclic(|this| Self { this: this.clone(), plan, disk, crashed, state })
    }

    fn shared(&self) -> Arc<Self> {
        self.this.upgrade().expect("someone holds it to call this")
    }

    /// Runs one process. Its tasks and its memory go when `life` ends, wherever they are.
    pub fn run_process<T>(&self, life: impl Future<Output = T>) -> T {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
        let outcome = runtime.expect("a runtime without I/O needs nothing").block_on(async {
            self.state.lock().origin.1 = Some(Instant::now());
            let outcome = life.await;
            let state = &mut *self.state.lock();
            let downtime = if one_in(20) { 2 * 3_600_000 } else { fastrand::i64(0..5000) };
            state.origin = (state.elapsed() + downtime, None);
            (state.server_clock, state.crashes_at_pause) = (None, None);
            outcome
        });
        self.disk.bring_back();
        if self.plan.clock_jumps.0 > 0 && one_in(3) {
            self.jump();
        }
        outcome
    }

    pub fn follow(&self, server_clock: &Clock) {
        self.state.lock().server_clock = Some(server_clock.clone());
    }

    pub fn weather(&self) -> Weather {
        self.state.lock().weather
    }

    pub fn set_weather(&self, weather: Weather) {
        self.state.lock().weather = weather;
    }

    pub fn is_calm(&self) -> bool {
        self.weather() == Weather::Calm
    }

    /// Whether a fault with this rate happens now.
    pub fn suffers(&self, rate: Rate) -> bool {
        !self.is_calm() && rate.strikes()
    }

    pub fn crash_after(&self, pauses: u32) {
        let state = &mut *self.state.lock();
        state.crashes_at_pause = Some(state.pauses + 1 + pauses);
    }

    pub fn is_spinning(&self) -> bool {
        self.state.lock().pauses >= PAUSES_MAX
    }

    fn jump(&self) {
        let seconds = pick(JUMPS) * pick([1, 1, -1]);
        self.record(Event::Jumping(seconds));
        self.state.lock().skew += seconds * 1000;
        self.record(Event::Fault(Fault::ClockJump));
    }

    /// Returns its position in the history.
    pub fn record(&self, event: Event) -> usize {
        // The server's clock asks for the wall clock, which is under the same lock.
        let server_clock = self.state.lock().server_clock.clone();
        let now = server_clock.map(|clock| clock.now());
        let state = &mut *self.state.lock();
        let now = now.or(state.history.last().map(|last| last.now)).unwrap_or(START);
        state.items += usize::from(matches!(event, Event::Sending { .. }));
        state.history.push(Entry { elapsed: state.elapsed(), now, event });
        state.history.len() - 1
    }

    pub fn next_item(&self) -> Item {
        self.state.lock().items
    }

    pub fn next_position(&self) -> usize {
        self.state.lock().history.len()
    }

    pub fn has_seen(&self, event: Event, since: usize) -> bool {
        self.state.lock().history[since..].iter().any(|entry| entry.event == event)
    }

    pub fn take_history(&self) -> Vec<Entry> {
        std::mem::take(&mut self.state.lock().history)
    }

    /// Counts a pause, and returns whether the process ends there.
    fn is_last_pause(&self) -> bool {
        let state = &mut *self.state.lock();
        state.pauses += 1;
        state.crashes_at_pause == Some(state.pauses) || state.pauses >= PAUSES_MAX
    }
}

impl Simulation for World {
    fn store(&self) -> Arc<dyn Store> {
        Arc::new(FaultyStore(self.shared()))
    }

    fn shard_limits(&self) -> shard::Limits {
        self.plan.limits
    }

    fn wall(&self) -> Timestamp {
        let state = self.state.lock();
        Timestamp(START.0 + state.elapsed() + state.skew)
    }

    fn pause(&self) -> Simulated<()> {
        if self.is_last_pause() {
            self.crashed.notify_one();
            return Box::pin(pending());
        }
        if self.suffers(self.plan.clock_jumps) {
            self.jump();
        }
        if one_in(4) {
            self.land_a_late_commit();
        }
        let span = match self.suffers(self.plan.stalls) {
            true => millis_below(2000),
            false => millis_below(pick([1, 1, 6])),
        };
        Box::pin(async move {
            if !span.is_zero() {
                sleep(span).await;
            }
        })
    }

    fn invoke(&self, function_name: &str, event: Bytes) -> Simulated<Result<Response, NotReached>> {
        Box::pin(functions::invoke(self.shared(), function_name.to_owned(), event))
    }
}
