//! When to try again, and when to stop. Time and chance are passed in.

use std::time::Duration;

use outbound::failure::Retry;
use serde::{Deserialize, Serialize};
use shard::Timestamp;

use crate::targets::{CallFailure, Service};

/// The longest delay before jitter (ours). It spreads 185 retries over about 22 hours.
const DELAY_MAX: Duration = Duration::from_secs(600);
/// Lambda's longest delay after a throttle or a system error.
const INVOCATION_DELAY_MAX: Duration = Duration::from_secs(300);
/// Lambda waits this long after a first function error, and twice as long after a second.
const FUNCTION_ERROR_DELAY: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RetryPolicy {
    /// The first attempt is not one. Lambda counts only those after function errors.
    pub maximum_retries: u32,
    pub maximum_age: Duration,
}

/// EventBridge's defaults, which are also its limits.
impl Default for RetryPolicy {
    fn default() -> Self {
        Self { maximum_retries: 185, maximum_age: Duration::from_secs(24 * 3600) }
    }
}

impl RetryPolicy {
    /// From a request's checked values, with the default for each that it leaves out.
    pub(crate) fn or_default(retries: Option<i32>, age_seconds: Option<i32>) -> Self {
        let age = age_seconds.map(|seconds| Duration::from_secs(seconds.unsigned_abs().into()));
        Self {
            maximum_retries: retries.map_or(Self::default().maximum_retries, i32::unsigned_abs),
            maximum_age: age.unwrap_or(Self::default().maximum_age),
        }
    }
}

/// The limit that ended the retries.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Exhausted {
    MaximumRetryAttempts,
    MaximumEventAgeInSeconds,
}

impl Exhausted {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::MaximumRetryAttempts => "MaximumRetryAttempts",
            Self::MaximumEventAgeInSeconds => "MaximumEventAgeInSeconds",
        }
    }
}

/// How far one delivery has come.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Progress {
    pub maximum_retries: u32,
    /// No attempt starts at or after this.
    pub deadline: Timestamp,
    pub attempts: u32,
    pub function_errors: u32,
    pub last_failure: Option<CallFailure>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Next {
    /// If this is the deadline, the event is given up then.
    Wait(Timestamp),
    GiveUp(Option<Exhausted>),
}

impl Progress {
    pub fn new(policy: RetryPolicy, arrived: Timestamp) -> Self {
        let RetryPolicy { maximum_retries, maximum_age } = policy;
        Self { maximum_retries, deadline: arrived + maximum_age, attempts: 0, function_errors: 0, last_failure: None }
    }

    /// Counts an attempt that failed at `now`. `jitter` is between 0 and 1.
    pub fn fail(&mut self, failure: CallFailure, service: Service, now: Timestamp, jitter: f64) -> Next {
        self.attempts += 1;
        self.function_errors += u32::from(failure.is_function_error);
        let backoff = |longest: Duration| {
            let doubled = Duration::from_secs(2_u64.saturating_pow(self.attempts - 1));
            doubled.min(longest).mul_f64(0.5 + jitter / 2.0)
        };
        let (counted, delay) = match service {
            Service::Lambda if failure.is_function_error => {
                (self.function_errors, FUNCTION_ERROR_DELAY * self.function_errors)
            }
            Service::Lambda => (0, backoff(INVOCATION_DELAY_MAX)),
            Service::Events | Service::Pipes | Service::Scheduler => (self.attempts, backoff(DELAY_MAX)),
        };
        match self.last_failure.insert(failure).failure.retry {
            Retry::Never => Next::GiveUp(None),
            _ if counted > self.maximum_retries => Next::GiveUp(Some(Exhausted::MaximumRetryAttempts)),
            _ if now >= self.deadline => Next::GiveUp(Some(Exhausted::MaximumEventAgeInSeconds)),
            Retry::Backoff => Next::Wait(self.deadline.min(now + delay)),
            Retry::NotBefore(asked) => Next::Wait(self.deadline.min(now + delay.max(asked))),
        }
    }
}

#[cfg(test)]
mod tests {
    use outbound::failure::{ErrorCode, Failure};

    use super::*;

    const START: Timestamp = Timestamp(0);
    const ATTEMPTS: Next = Next::GiveUp(Some(Exhausted::MaximumRetryAttempts));

    fn failure(retry: Retry) -> CallFailure {
        Failure::new(ErrorCode::Unknown, "", retry).into()
    }

    fn progress(maximum_retries: u32, age_seconds: u64) -> Progress {
        Progress::new(RetryPolicy { maximum_retries, maximum_age: Duration::from_secs(age_seconds) }, START)
    }

    /// The waits, in milliseconds, of a delivery that always fails, and how it ends.
    fn run(mut progress: Progress, service: Service, failure: &CallFailure, jitter: f64) -> (Vec<i64>, Next) {
        let (mut now, mut waits) = (START, Vec::new());
        loop {
            match progress.fail(failure.clone(), service, now, jitter) {
                Next::Wait(due) if due < progress.deadline => waits.push(due.0 - std::mem::replace(&mut now, due).0),
                end => return (waits, end),
            }
        }
    }

    #[test]
    fn delays_double_up_to_ten_minutes_with_jitter_down_to_half() {
        let waits = |jitter| run(progress(12, 86_400), Service::Events, &failure(Retry::Backoff), jitter).0;
        let seconds = [1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 600, 600];
        assert_eq!(waits(1.0), seconds.map(|seconds| seconds * 1000));
        assert_eq!(waits(0.0), seconds.map(|seconds| seconds * 500));
    }

    #[test]
    fn by_default_185_retries_take_about_22_hours() {
        let (waits, end) =
            run(Progress::new(RetryPolicy::default(), START), Service::Events, &failure(Retry::Backoff), 0.5);
        assert_eq!((waits.len(), waits.iter().sum::<i64>() / 3_600_000, end), (185, 22, ATTEMPTS));
    }

    #[test]
    fn no_retries_means_one_attempt() {
        assert_eq!(run(progress(0, 60), Service::Events, &failure(Retry::Backoff), 1.0), (vec![], ATTEMPTS));
    }

    #[test]
    fn a_retry_past_the_age_limit_waits_only_for_that_limit() {
        let (waits, end) = run(progress(185, 60), Service::Events, &failure(Retry::Backoff), 1.0);
        assert_eq!((waits.len(), end), (5, Next::Wait(Timestamp(60_000))));
    }

    #[test]
    fn when_both_limits_are_reached_the_attempts_are_named() {
        let late =
            |retries| progress(retries, 60).fail(failure(Retry::Backoff), Service::Events, Timestamp(60_000), 0.0);
        assert_eq!(late(0), ATTEMPTS);
        assert_eq!(late(1), Next::GiveUp(Some(Exhausted::MaximumEventAgeInSeconds)));
    }

    #[test]
    fn a_permanent_error_names_no_limit() {
        assert_eq!(run(progress(0, 60), Service::Events, &failure(Retry::Never), 1.0), (vec![], Next::GiveUp(None)));
    }

    #[test]
    fn the_longer_of_retry_after_and_the_backoff_is_waited() {
        let asked = failure(Retry::NotBefore(Duration::from_secs(3)));
        assert_eq!(run(progress(4, 60), Service::Events, &asked, 1.0).0, [3000, 3000, 4000, 8000]);
    }

    #[test]
    fn lambda_retries_a_function_error_twice_and_a_throttle_until_too_old() {
        let error = CallFailure { is_function_error: true, ..failure(Retry::Backoff) };
        assert_eq!(run(progress(2, 21_600), Service::Lambda, &error, 0.3), (vec![60_000, 120_000], ATTEMPTS));
        let (waits, end) = run(progress(0, 21_600), Service::Lambda, &failure(Retry::Backoff), 1.0);
        assert_eq!((waits.last(), end), (Some(&300_000), Next::Wait(Timestamp(21_600_000))));
    }
}
