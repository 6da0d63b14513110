//! Finding, by hash, the edges whose condition a scalar may meet.
//!
//! Each operator is filed in a cell named by a probe and by what that probe sees in the scalars the operator accepts:
//! a prefix of five bytes under "the first five bytes". A scalar is looked up once for each probe in use, and there are
//! only as many probes as lengths, however many rules use them.

use std::cell::LazyCell;
use std::hash::{BuildHasher, Hash};
use std::net::IpAddr;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use smallvec::SmallVec;

use super::NodeId;
use super::fields::FieldId;
use crate::document::Value;
use crate::pattern::operator::{Anchor, Block, Operator, Scalar, Wildcard, fold_case};

/// The longest piece by which the middle of a wildcard is filed. It bounds the lookups for each byte of a string.
const MAX_WINDOW_BYTES: usize = size_of::<u64>();

/// One field, as the edges out of one node look at it.
pub(super) type Scope = (NodeId, FieldId);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Probe {
    Present,
    Word,
    /// `len` is that of a prefix or suffix in bytes, and 0 for the whole string.
    Text {
        anchor: Anchor,
        len: usize,
        folded: bool,
    },
    /// Every run of this many bytes.
    Window(usize),
    /// The first so many bits of an address.
    Address(u8),
    /// A number's rank without its last so many bits.
    Number(u32),
}

/// One place where an edge is filed.
#[derive(Clone, Copy, Debug)]
pub(super) struct Filing {
    probe: Probe,
    cell: u64,
    /// For a range, how far into the cell it reaches; see [`depth`].
    reach: u64,
    /// For a window, its [`lead`].
    lead: u64,
}

/// A probe that some edges of a scope are filed under.
#[derive(Clone, Debug)]
struct ProbeInUse {
    probe: Probe,
    /// The hash of the scope and the probe, from which the names of its cells are made.
    salt: u64,
    filings: usize,
    /// The leads of all windows filed so far. A window with another lead is not looked up.
    leads: u64,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Table {
    probes: HashMap<Scope, Vec<ProbeInUse>>,
    /// Reaches and the nodes that they lead to, in ascending order.
    cells: HashMap<u64, SmallVec<[(u64, NodeId); 1]>>,
    hasher: RandomState,
}

impl Table {
    /// Where an edge with these operators would be filed.
    pub(super) fn plan(&self, scope: Scope, operators: &[Operator]) -> Vec<Filing> {
        let mut filings = Vec::with_capacity(operators.len());
        for operator in operators {
            match operator {
                Operator::Exists | Operator::AnythingBut(_) => filings.push(self.filing(scope, Probe::Present, ())),
                Operator::Word(word) => filings.push(self.filing(scope, Probe::Word, &**word)),
                Operator::Text(anchor, text) => filings.push(self.text(scope, *anchor, text, false)),
                Operator::TextIgnoringCase(anchor, text) => filings.push(self.text(scope, *anchor, text, true)),
                Operator::Wildcard(wildcard) => filings.push(self.wildcard(scope, wildcard)),
                Operator::Cidr(block) => filings.push(self.filing(scope, Probe::Address(block.bits), block)),
                Operator::Numeric(range) => {
                    // Cut at its roundest number, a range is the end of one cell and the start of the next.
                    let (low, high) = (rank(*range.start()), rank(*range.end()));
                    let shift = (low ^ high).checked_ilog2().unwrap_or(0);
                    filings.extend([low, high].into_iter().skip(usize::from(low == high)).map(|end| Filing {
                        reach: depth(end, shift),
                        ..self.filing(scope, Probe::Number(shift), end >> shift)
                    }));
                }
            }
        }
        filings
    }

    /// Lower for a plan that fewer events will pass: one that shares its cells with fewer edges, then a narrower one.
    pub(super) fn cost(&self, plan: &[Filing]) -> impl Ord + use<> {
        let breadth = |filing: &Filing| match filing.probe {
            Probe::Text { anchor: Anchor::Whole, .. } | Probe::Number(0) => 0,
            Probe::Text { len: 0, .. } | Probe::Present => 3,
            Probe::Text { .. } | Probe::Window(_) | Probe::Address(_) => 1,
            Probe::Number(_) | Probe::Word => 2,
        };
        (plan.iter().map(|filing| self.crowd(filing)).max(), plan.iter().map(breadth).max())
    }

    pub(super) fn add(&mut self, scope: Scope, filings: &[Filing], node: NodeId) {
        let probes = self.probes.entry(scope).or_default();
        for filing in filings {
            match probes.iter_mut().find(|used| used.probe == filing.probe) {
                Some(used) => (used.filings, used.leads) = (used.filings + 1, used.leads | filing.lead),
                None => probes.push(ProbeInUse {
                    probe: filing.probe,
                    salt: self.hasher.hash_one((scope, filing.probe)),
                    filings: 1,
                    leads: filing.lead,
                }),
            }
            let (cell, entry) = (self.cells.entry(filing.cell).or_default(), (filing.reach, node));
            cell.insert(cell.partition_point(|other| *other < entry), entry);
        }
    }

    pub(super) fn remove(&mut self, scope: Scope, filings: &[Filing], node: NodeId) {
        let probes = self.probes.entry(scope).or_default();
        for filing in filings {
            probes.retain_mut(|used| {
                used.filings -= usize::from(used.probe == filing.probe);
                used.filings > 0
            });
            let cell = self.cells.entry(filing.cell).or_default();
            cell.remove(cell.partition_point(|other| *other < (filing.reach, node)));
            if cell.is_empty() {
                self.cells.remove(&filing.cell);
            }
        }
        if probes.is_empty() {
            self.probes.remove(&scope);
        }
    }

    /// Reports every node behind an edge that accepts one of `values`, perhaps repeatedly, and perhaps a few others.
    pub(super) fn find<'a>(
        &self,
        scope: Scope,
        values: impl Iterator<Item = Value<'a>>,
        mut found: impl FnMut(NodeId),
    ) {
        let Some(probes) = self.probes.get(&scope) else { return };
        for value in values {
            self.look(probes, &Scalar::of(value), &mut found);
        }
    }

    fn look(&self, probes: &[ProbeInUse], scalar: &Scalar<'_>, found: &mut impl FnMut(NodeId)) {
        let text = if let Scalar::String(text) = scalar { &**text } else { "" };
        let folded_text = LazyCell::new(|| fold_case(text));
        let address = LazyCell::new(|| text.parse::<IpAddr>().ok());
        for &ProbeInUse { probe, salt, leads, .. } in probes {
            match (probe, scalar) {
                (Probe::Present, _) => self.visit(salt, (), 0, found),
                (Probe::Word, Scalar::Word(word)) => self.visit(salt, word, 0, found),
                (Probe::Number(shift), Scalar::Number(number)) => {
                    let rank = rank(*number);
                    self.visit(salt, rank >> shift, depth(rank, shift), found);
                }
                (Probe::Text { anchor, len, folded }, Scalar::String(_)) => {
                    let bytes = if folded { folded_text.as_bytes() } else { text.as_bytes() };
                    let Some(spare) = bytes.len().checked_sub(len) else { continue };
                    let part = match anchor {
                        Anchor::Whole => bytes,
                        Anchor::Prefix => &bytes[..len],
                        Anchor::Suffix => &bytes[spare..],
                    };
                    self.visit(salt, part, 0, found);
                }
                (Probe::Window(len), _) => windows(text, len)
                    .filter(|window| leads & lead(*window, len) != 0)
                    .for_each(|window| self.visit(salt, window, 0, found)),
                (Probe::Address(bits), _) => {
                    if let Some(block) = address.and_then(|address| Block::around(address, bits)) {
                        self.visit(salt, block, 0, found);
                    }
                }
                _ => {}
            }
        }
    }

    /// Reports the nodes in one cell whose filings reach at least to `depth`.
    #[inline(always)]
    fn visit(&self, salt: u64, seen: impl Hash, depth: u64, found: &mut impl FnMut(NodeId)) {
        if let Some(cell) = self.cells.get(&self.hasher.hash_one((salt, seen))) {
            cell.iter().rev().take_while(|(reach, _)| *reach >= depth).for_each(|(_, node)| found(*node));
        }
    }

    /// Files a wildcard by the literal piece that the fewest others use. Its ends win ties, being cheaper to look up.
    fn wildcard(&self, scope: Scope, Wildcard { prefix, middle, suffix }: &Wildcard) -> Filing {
        let ends = [(Anchor::Prefix, prefix), (Anchor::Suffix, suffix)].into_iter().filter(|(_, end)| !end.is_empty());
        let mut inner = Vec::new();
        for part in middle {
            let len = part.len().min(MAX_WINDOW_BYTES);
            inner.extend(
                windows(part, len)
                    .map(|window| Filing { lead: lead(window, len), ..self.filing(scope, Probe::Window(len), window) }),
            );
        }
        // A window that all rules share is taken once and then proposed for every event. What differs tends to come
        // last in a part, so trying windows from the back spares most of those.
        ends.map(|(anchor, end)| self.text(scope, anchor, end, false))
            .chain(inner.into_iter().rev())
            .min_by_key(|filing| self.crowd(filing))
            .unwrap_or_else(|| self.text(scope, Anchor::Prefix, "", false))
    }

    fn text(&self, scope: Scope, anchor: Anchor, text: &str, folded: bool) -> Filing {
        let len = if anchor == Anchor::Whole { 0 } else { text.len() };
        self.filing(scope, Probe::Text { anchor, len, folded }, text.as_bytes())
    }

    fn filing(&self, scope: Scope, probe: Probe, seen: impl Hash) -> Filing {
        let salt = self.hasher.hash_one((scope, probe));
        Filing { probe, cell: self.hasher.hash_one((salt, seen)), reach: 0, lead: 0 }
    }

    fn crowd(&self, filing: &Filing) -> usize {
        self.cells.get(&filing.cell).map_or(0, SmallVec::len)
    }

    #[cfg(test)]
    pub(super) fn is_empty(&self) -> bool {
        self.probes.is_empty() && self.cells.is_empty()
    }
}

/// Every run of `len` bytes, packed into a word.
fn windows(text: &str, len: usize) -> impl Iterator<Item = u64> {
    let (mask, mut window) = (u64::MAX >> (8 * (MAX_WINDOW_BYTES - len)), 0);
    text.bytes().enumerate().filter_map(move |(position, byte)| {
        window = (window << 8 | u64::from(byte)) & mask;
        (position + 1 >= len).then_some(window)
    })
}

/// One bit, chosen by a window's first byte.
fn lead(window: u64, len: usize) -> u64 {
    1 << ((window >> (8 * (len - 1))) % 64)
}

/// An integer that sorts as `number` does.
fn rank(number: f64) -> u64 {
    let bits = (number + 0.0).to_bits();
    if bits >> 63 == 1 { !bits } else { bits | 1 << 63 }
}

/// Grows with the distance of `rank` from the border between its cell and the other of the pair. A range filed in the
/// pair spans that border, so it holds exactly the ranks that lie no deeper than its own end.
fn depth(rank: u64, shift: u32) -> u64 {
    if rank >> shift & 1 == 1 { rank } else { !rank }
}
