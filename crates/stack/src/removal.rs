//! Removes the parts that a template no longer has. It deletes only what is still the one that the stack created.

use std::collections::BTreeSet;

use crate::deployment::{Action, Host};
use crate::mistake::{Mistake, Result, wrong};
use crate::part::{Kind, Seen};
use crate::record::Entry;
use crate::walk::Walk;

impl<H: Host> Walk<'_, H> {
    /// Removes the obsolete siblings of a part that found no room, and tells if there were any. Otherwise the old go
    /// after the new have come, so that no event falls between a rule's old target and its new one.
    pub async fn make_room(&mut self, new: &Entry) -> Result<bool> {
        let Some((plan, parent)) = self.approved.zip(new.address.parent()) else { return Ok(false) };
        let is_sibling = |old: &Entry| old.resource == new.resource && old.address.parent().as_ref() == Some(&parent);
        let keys: BTreeSet<_> =
            plan.obsolete.iter().filter(|key| self.entries.get(*key).is_some_and(is_sibling)).cloned().collect();
        let has_any = !keys.is_empty();
        self.remove(keys).await.map(|()| has_any)
    }

    pub async fn remove(&mut self, keys: BTreeSet<String>) -> Result<()> {
        let mut turns = Vec::new();
        for key in keys {
            let entry = self.entries[&key].clone();
            let unknown =
                || Mistake::new(format!("the stack has the {}, which this version does not know", entry.address));
            turns.push((entry.address.kind().ok_or_else(unknown)?, key, entry));
        }
        turns.sort_by_key(|((turn, _), ..)| *turn);
        for ((_, kind), key, entry) in turns {
            self.remove_one(kind, &entry).await?;
            self.enter(key, None).await?;
        }
        Ok(())
    }

    async fn remove_one(&mut self, kind: &Kind, entry: &Entry) -> Result<()> {
        let Entry { address, resource, .. } = entry;
        let (answer, Some(stamp)) = self.look(kind, address).await? else { return Ok(()) };
        let doubt = self.doubt(kind, entry, &stamp).await?;
        let note = doubt.map(|doubt| self.scope.mask(&format!("{resource}: the {address} stays, since {doubt}")));
        self.plan.notes.extend(note);
        if doubt.is_some() || self.is_retained(entry) {
            self.step(Action::Keep, entry);
            return Ok(());
        }
        let seen = Seen { address, answer: &answer };
        let held: u64 = kind.contents.iter().filter_map(|pointer| seen.text(pointer)?.parse::<u64>().ok()).sum();
        let delete_messages = self.deployment.options.delete_messages;
        if held > 0 && !delete_messages {
            return wrong(format!(
                "{resource}: the {address} would be deleted, and it holds {held} message(s). --delete-messages consents"
            ));
        }
        if self.approved.is_some() {
            let refuse = |reason: &str| Mistake::new(format!("{resource}: cannot delete the {address}: {reason}"));
            let mut requests = (kind.delete)(&seen);
            // What was counted above is only for the plan: more may have come since.
            let is_only_if_empty = kind.has_occupants || !(kind.contents.is_empty() || delete_messages);
            requests.iter_mut().for_each(|request| request.is_only_if_empty = is_only_if_empty);
            self.send(requests).await?.map_err(|refusal| refuse(&refusal.message))?;
        }
        self.step(Action::Delete, entry);
        Ok(())
    }

    /// Why the part that now has `stamp` may be someone else's.
    async fn doubt(&self, kind: &Kind, entry: &Entry, stamp: &str) -> Result<Option<&'static str>> {
        if entry.stamp.is_none() && !kind.contents.is_empty() {
            return Ok(Some("the run that was to create it was cut short, and someone else may have made it"));
        }
        let is_foreign = entry.stamp.as_ref().is_some_and(|own| own != stamp) || self.has_foreign_parent(entry).await?;
        Ok(is_foreign.then_some("it was deleted and made again by someone else"))
    }

    /// A parent has its turn after what is attached to it, so its entry is still there.
    async fn has_foreign_parent(&self, entry: &Entry) -> Result<bool> {
        let parent = entry.address.parent().and_then(|parent| self.entries.get(&parent.key()));
        let Some((parent, (_, kind))) = parent.and_then(|parent| Some((parent, parent.address.kind()?))) else {
            return Ok(false);
        };
        Ok(parent.stamp.is_some() && parent.stamp != self.look(kind, &parent.address).await?.1)
    }

    /// `DeletionPolicy` speaks of a resource that has left the template, and `UpdateReplacePolicy` of one that is
    /// there under a new name. A part that an edit merely drops is deleted.
    fn is_retained(&self, entry: &Entry) -> bool {
        let Some(keeps_replaced) = self.keeps_replaced.get(&entry.resource) else { return entry.is_retained };
        let is_replaced = entry.address.parent().map(|parent| parent.key()).is_none_or(|parent| {
            !self.wanted.contains_key(&parent)
                && self.entries.get(&parent).is_some_and(|one| one.resource == entry.resource)
        });
        *keeps_replaced && is_replaced
    }
}
