//! `queuebridge status`.

use engine::delivery::undelivered::name_in;
use engine::metrics::{Activity, Traffic};

use super::client::Connection;
use super::table::{Table, clip};
use crate::control::status::{PipeStatus, QueueStatus, RuleStatus, Status, StatusRequest};

const PROBLEM_CHARS_SHOWN: usize = 160;

pub async fn run(connection: Connection) -> anyhow::Result<()> {
    let status: Status = connection.call("status", &StatusRequest { region: Some(connection.region()) }).await?;
    connection.print(&status, || {
        let mut parts = vec![
            queues(&status),
            pipes(&status, "PIPE", &status.pipes),
            pipes(&status, "MAPPING", &status.mappings),
            rules(&status),
            advice(&status),
        ];
        parts.retain(|part| !part.is_empty());
        if parts.is_empty() {
            let Status { account, region, .. } = &status;
            return format!(
                "Account {account} has no queues, pipes or rules in {region} that you may see. See --region."
            );
        }
        parts.join("\n\n")
    })
}

/// In its two largest units.
fn age(seconds: u64) -> String {
    let (minutes, hours, days) = (seconds / 60, seconds / 3600, seconds / 86400);
    match (days, hours, minutes) {
        (0, 0, 0) => format!("{seconds}s"),
        (0, 0, _) => format!("{minutes}m {}s", seconds % 60),
        (0, ..) => format!("{hours}h {}m", minutes % 60),
        _ => format!("{days}d {}h", hours % 24),
    }
}

fn activity(status: &Status, arn: &str) -> Activity {
    status.activity.get(arn).copied().unwrap_or_default()
}

fn rate(traffic: Traffic) -> String {
    format!("{:.1}", traffic.per_second)
}

fn queues(status: &Status) -> String {
    let row = |queue: &QueueStatus| {
        let activity = activity(status, &queue.arn);
        [
            queue.name.clone(),
            queue.visible.to_string(),
            queue.in_flight.to_string(),
            queue.delayed.to_string(),
            queue.oldest_age_seconds.map(age).unwrap_or_default(),
            rate(activity.incoming),
            rate(activity.outgoing),
            queue.dead_letter_arn.as_deref().map(name_in).unwrap_or_default().into(),
        ]
    };
    let headings = ["QUEUE", "VISIBLE", "IN FLIGHT", "DELAYED", "OLDEST", "IN/S", "OUT/S", "DEAD LETTERS TO"];
    Table::of(headings, status.queues.iter().map(row))
}

fn pipes(status: &Status, kind: &'static str, all: &[PipeStatus]) -> String {
    let row = |pipe: &PipeStatus| {
        let activity = activity(status, &pipe.arn);
        [
            pipe.name.clone(),
            pipe.state.clone(),
            name_in(&pipe.source_arn).into(),
            name_in(&pipe.target_arn).into(),
            rate(activity.incoming),
            activity.failures.attempts.to_string(),
            clip(pipe.problem.as_deref().unwrap_or_default(), PROBLEM_CHARS_SHOWN),
        ]
    };
    Table::of([kind, "STATE", "SOURCE", "TARGET", "IN/S", "FAILED/H", "PROBLEM"], all.iter().map(row))
}

fn rules(status: &Status) -> String {
    let row = |rule: &RuleStatus| {
        let activity = activity(status, &rule.arn);
        [
            rule.name.clone(),
            rule.bus_name.clone(),
            rule.state.clone(),
            rate(activity.incoming),
            rule.targets.iter().filter_map(|target| target.waiting).sum::<u64>().to_string(),
            activity.failures.attempts.to_string(),
            activity.failures.given_up.to_string(),
            rule.targets.iter().map(|target| name_in(&target.arn)).collect::<Vec<_>>().join(", "),
        ]
    };
    let headings = ["RULE", "BUS", "STATE", "IN/S", "WAITING", "FAILED/H", "GIVEN UP/H", "TARGETS"];
    Table::of(headings, status.rules.iter().map(row))
}

fn advice(status: &Status) -> String {
    let holding = status.queues.iter().filter(|queue| queue.is_dead_letter_queue && queue.visible > 0);
    let dead_letters = holding.map(|QueueStatus { name, visible, .. }| {
        format!("Dead letters in {name}: {visible}. `queuebridge peek {name} --causes` says why.")
    });
    let undelivered = status.undelivered.filter(|count| *count > 0);
    let undelivered =
        undelivered.map(|count| format!("Undelivered: {count}. `queuebridge undelivered list` says why."));
    dead_letters.chain(undelivered).collect::<Vec<_>>().join("\n")
}
