//! Tells the plan, and what came of it.

use std::io::{Write, stdout};

use serde_json::json;
use stack::{Action, Plan, Site, Step};

use crate::cli::terminal::inert;

#[derive(PartialEq)]
pub enum Form {
    Text,
    /// One object, at the end.
    Json,
    /// In the server's log.
    Log,
}

pub struct Report {
    stack: String,
    form: Form,
    plan: Plan,
    done: Option<Plan>,
}

impl Report {
    pub fn new(stack: &str, form: Form) -> Self {
        Self { stack: stack.into(), form, plan: Plan::default(), done: None }
    }

    pub fn planned(&mut self, site: &Site, plan: Plan) -> &Plan {
        self.say(&format!("Stack {} (account {}, {})", site.stack, site.account, site.region));
        self.list(&plan.steps);
        plan.notes.iter().for_each(|note| self.say(&format!("  note: {note}")));
        if plan.steps.is_empty() {
            self.say("No changes.");
        }
        self.plan = plan;
        &self.plan
    }

    pub fn applied(&mut self, done: Plan, is_complete: bool) {
        if !is_complete {
            self.say(&format!("Stopped after {} of {} changes:", done.steps.len(), self.plan.steps.len()));
            self.list(&done.steps);
        } else if !done.steps.is_empty() {
            self.say(&format!("Done: {} change(s).", done.steps.len()));
        }
        done.outputs.iter().for_each(|(name, value)| self.say(&format!("{name} = {value}")));
        self.done = Some(done);
    }

    pub fn finish(self, outcome: anyhow::Result<()>) -> anyhow::Result<()> {
        if self.form == Form::Json {
            let report = json!({
                "stack": self.stack,
                "plan": self.plan.steps,
                "notes": self.plan.notes,
                "done": self.done.as_ref().map(|done| &done.steps),
                "outputs": self.done.as_ref().map(|done| &done.outputs),
                "error": outcome.as_ref().err().map(|error| format!("{error:#}")),
            });
            writeln!(stdout(), "{}", inert(&report.to_string()))?;
        }
        outcome
    }

    fn list(&self, steps: &[Step]) {
        let width = steps.iter().map(|step| step.resource.len()).max().unwrap_or(0);
        for Step { action, resource, part } in steps {
            let verb = match action {
                Action::Create => "+ create",
                Action::Restore => "+ restore",
                Action::Update => "~ update",
                Action::Adopt => "~ adopt",
                Action::Delete => "- delete",
                Action::Keep => "= keep",
            };
            self.say(&format!("  {verb:9}  {resource:width$}  {part}"));
        }
    }

    /// A reader that has gone is no reason to stop halfway.
    fn say(&self, line: &str) {
        match self.form {
            Form::Text => _ = writeln!(stdout(), "{}", inert(line)),
            Form::Log => tracing::info!("{line}"),
            Form::Json => {}
        }
    }
}
