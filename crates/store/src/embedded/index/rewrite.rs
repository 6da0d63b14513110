//! Makes the next version of the index in one descent, writing only the pages that change.

use super::page::{Entry, Page, entry_bytes};
use crate::embedded::draft::Draft;
use crate::embedded::fault::Fault;
use crate::embedded::place::{IndexKey, Place, SegmentId, Series};

/// A rewritten page that would be less than one part in this many full takes in its neighbour.
const FILL_DIVISOR: usize = 4;

#[derive(Clone, Copy)]
pub enum Edit {
    Put(Place),
    Delete,
    /// Looks at the key's value and the pages on the way to it, and changes only their places.
    Visit,
}

/// Applies `edits`, which are in key order, and moves whatever it meets of the segment that is `leaving`.
pub fn rewrite(draft: &mut Draft, edits: &[(&[u8], Edit)], leaving: Option<SegmentId>) -> Result<(), Fault> {
    let mut rewriter = Rewriter { draft, leaving };
    let top = match rewriter.draft.next.root {
        Some(root) => rewriter.edit_page(root, edits)?,
        None => Some(Page { height: 0, entries: rewriter.edit_leaf(&[], edits)? }),
    };
    if let Some(top) = top {
        rewriter.draft.next.root = rewriter.write_root(top)?;
    }
    rewriter.draft.flush()
}

struct Rewriter<'a, 'b> {
    draft: &'a mut Draft<'b>,
    leaving: Option<SegmentId>,
}

impl Rewriter<'_, '_> {
    /// The page's new content, of any size and not yet written, or `None` if it stays as it is.
    fn edit_page(&mut self, place: Place, edits: &[(&[u8], Edit)]) -> Result<Option<Page>, Fault> {
        if edits.is_empty() {
            return Ok(None);
        }
        let page = Page::read(self.draft.segments, place)?;
        let entries =
            if page.height == 0 { self.edit_leaf(&page.entries, edits)? } else { self.edit_branch(&page, edits)? };
        if entries == page.entries && self.leaving != Some(place.segment) {
            return Ok(None);
        }
        self.draft.release(&page.entries[0].0, place);
        Ok(Some(Page { height: page.height, entries }))
    }

    fn edit_leaf(&mut self, old: &[Entry], edits: &[(&[u8], Edit)]) -> Result<Vec<Entry>, Fault> {
        let mut new = Vec::with_capacity(old.len());
        let mut old = old.iter().peekable();
        for &(key, edit) in edits {
            new.extend(std::iter::from_fn(|| old.next_if(|(before, _)| **before < *key)).cloned());
            let was = old.next_if(|(same, _)| **same == *key).map(|(_, place)| *place);
            let is = match (edit, was) {
                (Edit::Put(place), _) => Some(self.draft.retain(key, place)),
                (Edit::Visit, Some(place)) if self.leaving == Some(place.segment) => {
                    let value = self.draft.segments.read(place)?;
                    Some(self.draft.write(Series::Kept, key, &value)?)
                }
                (Edit::Visit, Some(place)) => Some(self.draft.retain(key, place)),
                (Edit::Visit, None) | (Edit::Delete, _) => None,
            };
            was.into_iter().for_each(|place| self.draft.release(key, place));
            new.extend(is.map(|place| (IndexKey::from_slice(key), place)));
        }
        new.extend(old.cloned());
        Ok(new)
    }

    fn edit_branch(&mut self, page: &Page, mut edits: &[(&[u8], Edit)]) -> Result<Vec<Entry>, Fault> {
        let mut children = Vec::with_capacity(page.entries.len());
        // The content of a run of changed children, which is cut into pages afresh.
        let mut loose = Vec::new();
        for (position, (first, child)) in page.entries.iter().enumerate() {
            let next = page.entries.get(position + 1);
            let own = next.map_or(edits.len(), |(next, _)| edits.partition_point(|(key, _)| **key < **next));
            let (own, later) = edits.split_at(own);
            edits = later;
            if let Some(changed) = self.edit_page(*child, own)? {
                loose.extend(changed.entries);
            } else if !loose.is_empty() && total_bytes(&loose) < self.draft.sizes.page_bytes / FILL_DIVISOR {
                loose.extend(Page::read(self.draft.segments, *child)?.entries);
                self.draft.release(first, *child);
            } else {
                children.extend(self.write_pages(page.height - 1, &std::mem::take(&mut loose))?);
                children.push((first.clone(), *child));
            }
        }
        children.extend(self.write_pages(page.height - 1, &loose)?);
        Ok(children)
    }

    /// Cuts the entries into pages of about equal size. Only the last can have fewer than two.
    fn write_pages(&mut self, height: u8, mut entries: &[Entry]) -> Result<Vec<Entry>, Fault> {
        let total = total_bytes(entries);
        let share = total / total.div_ceil(self.draft.sizes.page_bytes).max(1);
        let mut pages = Vec::new();
        while let Some((first, _)) = entries.first() {
            let mut bytes = 0;
            let fills = |entry: &Entry| {
                bytes += entry_bytes(entry);
                bytes >= share
            };
            let count = entries.iter().position(fills).map_or(entries.len(), |last| (last + 1).max(2));
            let (page, rest) = entries.split_at(count.min(entries.len()));
            pages.push((first.clone(), self.draft.write(Series::Index, first, &Page::encode(height, page))?));
            entries = rest;
        }
        Ok(pages)
    }

    fn write_root(&mut self, mut top: Page) -> Result<Option<Place>, Fault> {
        while top.height == 0 || top.entries.len() > 1 {
            top = Page { height: top.height + 1, entries: self.write_pages(top.height, &top.entries)? };
        }
        // After many deletions, a chain of only children may lead to the first page with a choice.
        self.draft.flush()?;
        while let Some((first, root)) = top.entries.pop() {
            top = Page::read(self.draft.segments, root)?;
            if top.height == 0 || top.entries.len() > 1 {
                return Ok(Some(root));
            }
            self.draft.release(&first, root);
        }
        Ok(None)
    }
}

fn total_bytes(entries: &[Entry]) -> usize {
    entries.iter().map(entry_bytes).sum()
}
