//! What one execution says of each of its messages, for traces.

use std::collections::HashMap;

use outbound::failure::{ErrorCode, Failure};
use shard::TraceId;
use uuid::Uuid;

use crate::pipes::driver::Flow;
use crate::pipes::plan::Stage;
use crate::pipes::source::{Claimed, Fate};
use crate::trace::remarks::{Hop, PipeAttempt, Stock};

#[derive(Default)]
pub(super) struct Witness {
    /// The first failure of each message, or of the whole batch, with the ARN of its stage.
    failures: HashMap<Option<usize>, (String, Failure)>,
    /// `None` if the target was never invoked.
    invocation: Option<Invocation>,
}

struct Invocation {
    request_id: Option<TraceId>,
    /// By position, whether a local target has spoken of the message itself.
    is_told: Vec<bool>,
}

impl Witness {
    pub fn failed(&mut self, origin: Option<usize>, stage: &Stage, failure: &Failure) {
        self.failures.entry(origin).or_insert_with(|| (stage.arn().into(), failure.clone()));
    }

    pub fn invoked(&mut self, target: &Stage, origins: &[Option<usize>], request_id: Option<Uuid>) {
        let told = origins.iter().flatten().filter(|_| target.target.is_staged());
        let mut is_told = vec![false; told.clone().max().map_or(0, |last| last + 1)];
        told.for_each(|position| is_told[*position] = true);
        self.invocation = Some(Invocation { request_id: request_id.map(TraceId::from), is_told });
    }

    /// Adds a remark to each fate that has none.
    pub fn tell(&self, Flow { plan, .. }: &Flow, fates: &mut [(Claimed, Fate)]) {
        let (source, target) = (&*plan.actor.source_arn, &plan.target);
        // An error may quote any message of the batch.
        let key = fates.iter().find_map(|(claimed, _)| claimed.sealed_with()).or(plan.key.as_ref()).cloned();
        for (position, (claimed, fate)) in fates.iter_mut().enumerate() {
            match (fate, &self.invocation) {
                (Fate::Done(_), Some(Invocation { is_told, .. })) if is_told.get(position) == Some(&true) => {}
                (Fate::Done(effects), Some(Invocation { request_id, .. })) => {
                    effects.push(target.target.remarks.delivered.ending(claimed.lineage(), *request_id));
                }
                (Fate::Done(effects), None) => {
                    effects.push(Stock::new(Hop::Absorbed, source, target.arn()).ending(claimed.lineage(), None));
                }
                (Fate::Failed(effects), _) => {
                    let own = self.failures.get(&Some(position)).or(self.failures.get(&None)).cloned();
                    let (target, failure) = own.unwrap_or_else(|| (target.arn().into(), behind_a_failure()));
                    let (lineage, (attempt, position)) = (claimed.lineage(), claimed.receipt());
                    effects.push(PipeAttempt { lineage, source, target: &target, attempt, position }.failed(&failure));
                    key.iter().for_each(|key| key.seal_effects(effects));
                }
                (Fate::Released, _) => {}
            }
        }
    }
}

fn behind_a_failure() -> Failure {
    Failure::transient(ErrorCode::ErrorFromTarget, "An earlier message of its group failed.")
}
