//! The fate of each message of a batch. In a FIFO group, nothing is done after a message that failed.

use std::collections::HashMap;

use shard::GroupKey;

use crate::driver::Effects;
use crate::pipes::source::Fate;

pub(super) struct Fates {
    all: Vec<(Option<GroupKey>, Fate)>,
    done: usize,
    first_failures: HashMap<GroupKey, usize>,
}

fn is_done(fate: &Fate) -> bool {
    matches!(fate, Fate::Done(_))
}

impl Fates {
    /// Each message is done until something else is heard.
    pub fn new(groups: impl Iterator<Item = Option<GroupKey>>) -> Self {
        let all: Vec<_> = groups.map(|group| (group, Fate::Done(Vec::new()))).collect();
        Self { done: all.len(), all, first_failures: HashMap::new() }
    }

    /// Fails one message, or all that are still under way.
    pub fn fail(&mut self, position: Option<usize>) {
        let all = if self.done > 0 { 0..self.all.len() } else { 0..0 };
        for position in position.map_or(all, |position| position..position + 1) {
            if let (group, fate @ Fate::Done(_)) = &mut self.all[position] {
                *fate = Fate::Failed(Vec::new());
                self.done -= 1;
                if let Some(group) = group {
                    let first = self.first_failures.entry(*group).or_insert(position);
                    *first = position.min(*first);
                }
            }
        }
    }

    /// For a fault of this server's, which must cost no message a receive.
    pub fn release_all(&mut self) {
        self.all.iter_mut().for_each(|(_, fate)| *fate = Fate::Released);
        self.done = 0;
    }

    fn is_behind_a_failure(&self, position: usize) -> bool {
        self.all[position].0.and_then(|group| self.first_failures.get(&group)).is_some_and(|first| *first < position)
    }

    /// Whether what came from this message may be sent. One that must wait for an earlier message is released.
    pub fn may_send(&mut self, position: Option<usize>) -> bool {
        let Some(position) = position else { return self.done > 0 };
        let is_done = is_done(&self.all[position].1);
        if is_done && self.is_behind_a_failure(position) {
            self.all[position].1 = Fate::Released;
            self.done -= 1;
            return false;
        }
        is_done
    }

    /// Makes `effects` happen if, and when, the message is deleted.
    pub fn attach(&mut self, position: usize, effects: Effects) {
        if let (_, Fate::Done(attached)) = &mut self.all[position] {
            *attached = effects;
        }
    }

    pub fn done(&self) -> usize {
        self.done
    }

    pub fn failed(&self) -> usize {
        self.all.iter().filter(|(_, fate)| matches!(fate, Fate::Failed(_))).count()
    }

    /// Keeps the messages that were sent after one of their group that failed.
    pub fn keep_order(&mut self) {
        for position in 0..self.all.len() {
            if self.is_behind_a_failure(position) {
                self.fail(Some(position));
            }
        }
    }

    pub fn finish(self) -> impl Iterator<Item = Fate> {
        self.all.into_iter().map(|(_, fate)| fate)
    }
}

#[test]
fn a_failure_holds_back_only_the_rest_of_its_group() {
    let mut fates = Fates::new(["a", "a", "b", "a", "a"].into_iter().map(|group| Some(GroupKey::of(group))));
    fates.fail(Some(1));
    assert_eq!([0, 1, 2, 4].map(|position| fates.may_send(Some(position))), [true, false, true, false]);
    fates.keep_order();
    let all: Vec<_> = fates.finish().collect();
    assert!(matches!(all[..], [Fate::Done(_), Fate::Failed(_), Fate::Done(_), Fate::Failed(_), Fate::Released]));
}
