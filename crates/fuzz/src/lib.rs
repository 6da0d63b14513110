//! Feeds each parser mutations of valid input, which a seed chooses.
//!
//! A [target](TARGETS) has samples that its parser accepts, and a check that panics if the parser does, or if what it
//! returns breaks a promise. The same seed gives the same input for as long as the samples and the mutator stay the same.

mod mutate;
mod targets;

use std::panic::catch_unwind;
use std::thread;

use self::mutate::Mutator;
pub use self::targets::TARGETS;

/// That of tokio's workers, on which the server parses.
const STACK_BYTES: usize = 2 << 20;

/// What one check takes, such as a pattern and an event.
pub type Input = Vec<Vec<u8>>;

pub struct Target {
    pub name: &'static str,
    samples: fn() -> Vec<Input>,
    /// Returns whether the parser accepted the input.
    check: fn(&[Vec<u8>]) -> bool,
}

impl Target {
    pub fn samples(&self) -> Vec<Input> {
        (self.samples)()
    }

    /// The input of each seed.
    pub fn inputs(&self) -> impl Fn(u64) -> Input + use<> {
        let mutator = Mutator::new(self.samples());
        move |seed| mutator.input(seed)
    }

    /// Whether the input was accepted, or else the promise that was broken.
    pub fn check(&self, input: &Input) -> Result<bool, String> {
        catch_unwind(|| (self.check)(input)).map_err(|panic| {
            let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
            message.unwrap_or_default().chars().take(500).collect()
        })
    }

    /// Gives `work` as much stack as the server has. An overflow ends the process, and names the target.
    pub fn on_own_stack<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        thread::scope(|scope| {
            let thread = thread::Builder::new().name(self.name.into()).stack_size(STACK_BYTES);
            let outcome = thread.spawn_scoped(scope, work).expect("a thread can be started").join();
            outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }
}
