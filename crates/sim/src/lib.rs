//! Runs the real engine on one thread and on virtual time, under faults that a seed chooses.
//!
//! A seed gives a [plan](plan) of queues, rules, pipes and functions. Clients and an operator use them while the store,
//! the clock, the functions and the process fail. Then the faults end, and what is left is read out. All that was seen
//! from outside forms a [history](history), which the [model](model) must be able to explain.

mod audit;
mod clients;
mod definitions;
mod disk;
mod functions;
mod history;
mod life;
mod model;
mod operator;
mod plan;
mod rivals;
mod world;

use std::cell::{Cell, RefCell};
use std::sync::Once;

pub use history::{Entry, Event, Fault};
pub use model::{Accounts, Fate};
pub use plan::Plan;

use crate::world::World;

thread_local! {
    static SEED: Cell<Option<u64>> = const { Cell::new(None) };
    static PANIC: RefCell<Option<String>> = const { RefCell::new(None) };
}

pub struct Run {
    pub plan: Plan,
    pub history: Vec<Entry>,
    /// What became of every item, or the promise that was broken.
    pub verdict: Result<Accounts, String>,
}

/// The same seed gives the same run, for as long as the code stays the same.
pub fn run(seed: u64) -> Run {
    watch_for_panics();
    SEED.set(Some(seed));
    // The engine draws its jitter from this thread's generator too.
    fastrand::seed(seed);
    let world = World::new(Plan::random());
    let ending = life::live_all(&world);
    SEED.set(None);
    let (plan, history) = (world.plan.clone(), world.take_history());
    // A broken promise says more than the engine's getting stuck after it.
    let verdict = PANIC.take().map_or(Ok(()), Err).and_then(|()| {
        let model = model::Model::after(&plan, &history)?;
        ending.and_then(|()| model.accounts())
    });
    Run { plan, history, verdict }
}

/// The runtime swallows a task's panic, and an optimised build ends at one.
fn watch_for_panics() {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let report = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            if let Some(seed) = SEED.get() {
                eprintln!("seed {seed} panics");
                PANIC.with_borrow_mut(|first| _ = first.get_or_insert_with(|| panic.to_string()));
            }
            report(panic);
        }));
    });
}
