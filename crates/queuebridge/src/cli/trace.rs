//! `queuebridge trace`: a timeline of one event or message.

use std::io::{Write, stdout};

use anyhow::ensure;
use engine::trace::{Step, StepKind, Trace as Answer};

use super::client::Connection;
use super::terminal::inert;
use crate::control::trace::TraceRequest;

/// Of attempts in a row that failed alike, so many are shown at each end. `--json` has all.
const ALIKE_SHOWN: usize = 2;
/// Lines up with what follows a step's time.
const INDENT: &str = "                          ";

#[derive(clap::Args)]
pub struct Trace {
    /// An event id or an SQS message id
    id: String,
    /// Also say why this rule did or did not match: a name or an ARN
    #[arg(long, value_name = "NAME")]
    rule: Option<String>,
    #[command(flatten)]
    connection: Connection,
}

impl Trace {
    pub async fn run(self) -> anyhow::Result<()> {
        let Self { id, rule, connection } = self;
        let answer: Answer = connection.call("trace", &TraceRequest { id, rule }).await?;
        let lines = if connection.json { vec![serde_json::to_string(&answer)?] } else { for_people(&answer) };
        lines.iter().try_for_each(|line| writeln!(stdout(), "{}", inert(line)))?;
        ensure!(
            !answer.steps.is_empty(),
            "no failure of {} is on record, and no success since {}; earlier successes have been dropped",
            inert(&answer.id),
            answer.successes_since
        );
        Ok(())
    }
}

fn for_people(answer: &Answer) -> Vec<String> {
    let mut lines = Vec::new();
    for run in answer.steps.chunk_by(failed_alike) {
        match run.len().saturating_sub(2 * ALIKE_SHOWN) {
            0 | 1 => lines.extend(run.iter().flat_map(step)),
            hidden => {
                lines.extend(run[..ALIKE_SHOWN].iter().flat_map(step));
                lines.push(format!("{INDENT}... {hidden} more attempts with this status and code"));
                lines.extend(run[ALIKE_SHOWN + hidden..].iter().flat_map(step));
            }
        }
    }
    if !answer.now.is_empty() {
        lines.extend([String::new(), "Now:".into()]);
        lines.extend(answer.now.iter().map(|copy| format!("  {}", copy.summary)));
    }
    for check in &answer.rule_checks {
        lines.extend([String::new(), format!("{}.", check.summary)]);
        lines.extend(check.mismatches.iter().map(|mismatch| format!("  {}", mismatch.summary)));
    }
    if answer.may_lack_successes && !answer.steps.is_empty() {
        let since = &answer.successes_since;
        lines.extend([String::new(), format!("Successes before {since} have been dropped. Failures are kept.")]);
    }
    if answer.is_cut_short {
        lines.extend([String::new(), "There are more steps than one trace shows.".into()]);
    }
    lines
}

fn failed_alike(a: &Step, b: &Step) -> bool {
    [a.kind, b.kind] == [StepKind::AttemptFailed; 2]
        && (&a.id, &a.resource, &a.target, a.error_code, a.status)
            == (&b.id, &b.resource, &b.target, b.error_code, b.status)
}

fn step(step: &Step) -> Vec<String> {
    let mut lines = vec![format!("{}  {}", step.at, step.summary)];
    if let Some(code) = step.error_code.filter(|_| step.kind == StepKind::AttemptFailed) {
        let status = step.status.map(|status| format!(" (HTTP {status})")).unwrap_or_default();
        let message = step.error_message.as_ref().map(|message| format!(": {message}")).unwrap_or_default();
        lines.push(format!("{INDENT}  {code}{status}{message}"));
    }
    lines
}
