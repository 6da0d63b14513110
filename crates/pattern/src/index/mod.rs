//! Many patterns, matched against an event without trying each.
//!
//! Rules hang in a tree whose edges are conditions, and an event visits only the nodes behind conditions that it may
//! meet, finding them by hash. A new rule goes down edges of its own conditions until it finds a node with no rule, so
//! a condition that all rules share is one edge, and what tells them apart is looked up behind it.
//!
//! The tree only proposes rules; each one's pattern decides. So a hash collision costs time, never a wrong answer.

mod fields;
mod probe;

use std::borrow::Borrow;
use std::collections::BTreeSet;
use std::hash::Hash;

use foldhash::{HashMap, HashSet};
use smallvec::SmallVec;

use crate::document::Value;
use crate::pattern::Pattern;
use fields::Fields;
use probe::{Filing, Table};

/// Up to this many alternatives of a pattern are filed by all their conditions (ours: it bounds a rule's memory).
const MAX_FULL_ROUTES: usize = 16;

type NodeId = u64;
const ROOT: NodeId = 0;

/// Patterns under keys. Inserting or removing one touches only its own part of the index.
#[derive(Clone, Debug)]
pub struct Index<K> {
    /// Each key's rule, and the nodes that hold it.
    places: HashMap<K, (u64, BTreeSet<NodeId>)>,
    nodes: HashMap<NodeId, Node<K>>,
    /// The last id given to a rule or a node. Ids are not reused.
    last_id: u64,
    fields: Fields,
    table: Table,
}

#[derive(Clone, Debug)]
struct Rule<K> {
    id: u64,
    key: K,
    pattern: Pattern,
}

#[derive(Clone, Debug)]
struct Node<K> {
    /// In ascending order of id.
    rules: SmallVec<[Rule<K>; 1]>,
    /// By the field and the list of their condition.
    children: HashMap<String, NodeId>,
    /// `None` for the root.
    edge: Option<Box<Edge>>,
}

#[derive(Clone, Debug)]
struct Edge {
    parent: NodeId,
    label: String,
    field: String,
    filings: Vec<Filing>,
}

impl<K> Node<K> {
    fn new(edge: Option<Edge>) -> Self {
        Self { rules: SmallVec::new(), children: HashMap::default(), edge: edge.map(Box::new) }
    }
}

impl<K> Default for Index<K> {
    fn default() -> Self {
        let nodes = HashMap::from_iter([(ROOT, Node::new(None))]);
        let (places, fields, table) = Default::default();
        Self { places, nodes, last_id: ROOT, fields, table }
    }
}

impl<K: Clone + Eq + Hash> Index<K> {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn len(&self) -> usize {
        self.places.len()
    }

    pub fn is_empty(&self) -> bool {
        self.places.is_empty()
    }

    /// Adds a pattern, and returns the one that `key` had before.
    pub fn insert(&mut self, key: K, pattern: Pattern) -> Option<Pattern> {
        let previous = self.remove(&key);
        let id = self.new_id();
        let nodes: BTreeSet<_> = routes(&pattern).into_iter().map(|route| self.descend(&pattern, route)).collect();
        for node in &nodes {
            self.node(*node).rules.push(Rule { id, key: key.clone(), pattern: pattern.clone() });
        }
        self.places.insert(key, (id, nodes));
        previous
    }

    pub fn remove<Q: Eq + Hash + ?Sized>(&mut self, key: &Q) -> Option<Pattern>
    where
        K: Borrow<Q>,
    {
        let (id, nodes) = self.places.remove(key)?;
        let mut pattern = None;
        for node in nodes {
            let rules = &mut self.node(node).rules;
            pattern = Some(rules.remove(rules.partition_point(|rule| rule.id < id)).pattern);
            self.prune(node);
        }
        pattern
    }

    /// The keys of the patterns that match `event`, each once, in the order they were inserted.
    pub fn matches(&self, event: Value<'_>) -> Vec<&K> {
        let rules = self.candidates(event).into_iter();
        rules.filter(|rule| rule.pattern.matches(event)).map(|rule| &rule.key).collect()
    }

    fn candidates(&self, event: Value<'_>) -> Vec<&Rule<K>> {
        /// Room for the nodes that a typical event visits.
        const VISITS: usize = 14;

        let values = self.fields.values(event);
        let (mut candidates, mut pending) = (Vec::<&Rule<K>>::with_capacity(VISITS), Vec::with_capacity(VISITS));
        let mut seen = HashSet::with_capacity_and_hasher(VISITS, Default::default());
        pending.push(ROOT);
        while let Some(id) = pending.pop() {
            let node = &self.nodes[&id];
            candidates.extend(&node.rules);
            if node.children.is_empty() {
                continue;
            }
            for group in values.chunk_by(|a, b| a.0 == b.0) {
                let scalars = group.iter().map(|(_, value)| *value);
                self.table.find((id, group[0].0), scalars, |child| pending.extend(seen.insert(child).then_some(child)));
            }
        }
        candidates.sort_unstable_by_key(|rule| rule.id);
        candidates.dedup_by_key(|rule| rule.id);
        candidates
    }

    /// Finds or makes the node for a rule that needs the conditions in `route`.
    fn descend(&mut self, pattern: &Pattern, mut route: Vec<usize>) -> NodeId {
        let conditions = pattern.conditions();
        let mut at = ROOT;
        while !route.is_empty() && (at == ROOT || !self.nodes[&at].rules.is_empty()) {
            let children = &self.nodes[&at].children;
            let shared =
                route.iter().enumerate().find_map(|(step, id)| Some((step, *children.get(&conditions[*id].label())?)));
            if let Some((step, child)) = shared {
                route.remove(step);
                at = child;
                continue;
            }
            let plans = route.iter().map(|id| {
                let condition = &conditions[*id];
                (condition, self.table.plan((at, self.fields.id(&condition.field)), &condition.operators))
            });
            let (condition, filings) =
                plans.min_by_key(|(_, plan)| self.table.cost(plan)).expect("the route has a step");
            return self.grow(Edge { parent: at, label: condition.label(), field: condition.field.clone(), filings });
        }
        at
    }

    fn grow(&mut self, edge: Edge) -> NodeId {
        let id = self.new_id();
        let field = self.fields.add(&edge.field);
        self.table.add((edge.parent, field), &edge.filings, id);
        self.node(edge.parent).children.insert(edge.label.clone(), id);
        self.nodes.insert(id, Node::new(Some(edge)));
        id
    }

    /// Drops a node that leads to no rule, and so on upwards.
    fn prune(&mut self, mut id: NodeId) {
        while let Node { rules, children, edge } = self.node(id)
            && let Some(edge) = edge.take_if(|_| rules.is_empty() && children.is_empty())
        {
            self.nodes.remove(&id);
            let field = self.fields.remove(&edge.field);
            self.table.remove((edge.parent, field), &edge.filings, id);
            self.node(edge.parent).children.remove(&edge.label);
            id = edge.parent;
        }
    }

    fn node(&mut self, id: NodeId) -> &mut Node<K> {
        self.nodes.get_mut(&id).expect("a node stays while it has a rule or a child")
    }

    fn new_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }
}

/// Lists of conditions such that an event that matches has a value for each condition of at least one list.
fn routes(pattern: &Pattern) -> BTreeSet<Vec<usize>> {
    let conditions = pattern.conditions();
    let mut routes: Vec<_> = pattern.alternatives().collect();
    routes.iter_mut().for_each(|route| route.retain(|id| !conditions[*id].accepts_absence));
    if routes.len() > MAX_FULL_ROUTES {
        // Keep what all alternatives share and the rarest of the rest, which leaves at most a route for each condition.
        let mut uses = vec![0; conditions.len()];
        routes.iter().flatten().for_each(|id| uses[*id] += 1);
        let all = routes.len();
        for route in &mut routes {
            let rarest = route.iter().copied().min_by_key(|id| uses[*id]);
            route.retain(|id| uses[*id] == all || Some(*id) == rarest);
        }
    }
    routes.into_iter().collect()
}

#[cfg(test)]
mod tests;
