//! The nodes, their shards, and the plan that every node derives from those.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use shard::ShardId;
use store::NodeId;

/// What a node tells the others of itself. Other versions read it, so members may only be added.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Card {
    pub host: String,
    /// `HOST:PORT`. Without one, the node can only run alone.
    pub address: Option<String>,
    /// In base64. It proves itself to other nodes with this.
    pub public_key: String,
    pub stage: Stage,
    pub takes_shards: bool,
    pub version: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Stage {
    /// It answers nobody yet.
    #[default]
    Starting,
    Serving,
    /// It still answers, and is giving away its shards.
    Leaving,
}

#[derive(Clone, Debug)]
pub struct Node {
    pub id: NodeId,
    /// From 1. No other living node has it.
    pub number: u32,
    pub(super) seat: String,
    pub card: Card,
}

impl Node {
    /// Whether it may be given a shard now.
    pub(super) fn is_taker(&self) -> bool {
        self.card.takes_shards && self.card.stage == Stage::Serving
    }
}

#[derive(Debug, Default)]
pub struct Census {
    /// By number.
    pub nodes: Vec<Node>,
    owners: BTreeMap<u16, NodeId>,
}

impl From<store::Census> for Census {
    fn from(store::Census { members, owners }: store::Census) -> Self {
        let node = |store::Member { id, number, seat, card }| Node {
            id,
            number,
            seat,
            card: serde_json::from_str(&card).unwrap_or_default(),
        };
        Self { nodes: members.into_iter().map(node).collect(), owners }
    }
}

/// The catalog has the first space.
pub(crate) fn space_of(shard: ShardId) -> u16 {
    shard.0 + 1
}

impl Census {
    pub fn node(&self, id: NodeId) -> Option<&Node> {
        self.nodes.iter().find(|node| node.id == id)
    }

    pub fn owner(&self, shard: ShardId) -> Option<&Node> {
        self.owner_of_space(space_of(shard))
    }

    pub(crate) fn owner_of_space(&self, space: u16) -> Option<&Node> {
        self.node(*self.owners.get(&space)?)
    }

    /// Those that answer requests.
    pub(crate) fn serving(&self) -> impl Iterator<Item = &Node> {
        self.nodes.iter().filter(|node| node.card.stage != Stage::Starting)
    }

    pub(super) fn serving_beside(&self, own: NodeId) -> impl Iterator<Item = &Node> {
        self.serving().filter(move |node| node.id != own)
    }

    /// Who should have each shard: even shares, reached by the fewest moves. Empty if no node takes any.
    pub(super) fn plan(&self, shards: usize) -> Vec<NodeId> {
        let owners: Vec<_> = (0..shards as u16).map(|id| self.owner(ShardId(id)).map(|owner| owner.id)).collect();
        let mut takers: Vec<_> = self.nodes.iter().filter(|node| node.is_taker()).collect();
        takers.sort_by_key(|node| Reverse(owners.iter().filter(|owner| **owner == Some(node.id)).count()));
        let share = |rank| shards / takers.len() + usize::from(rank < shards % takers.len());
        let mut room: Vec<_> = takers.iter().enumerate().map(|(rank, node)| (node.id, share(rank))).collect();
        let mut take = |wanted: Option<NodeId>| {
            let (id, left) =
                room.iter_mut().find(|(id, left)| *left > 0 && wanted.is_none_or(|wanted| wanted == *id))?;
            *left -= 1;
            Some(*id)
        };
        let kept: Vec<_> = owners.iter().map(|owner| owner.and_then(|owner| take(Some(owner)))).collect();
        kept.into_iter().filter_map(|kept| kept.or_else(|| take(None))).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn census(stages: &[Stage], owners: &[i64]) -> Census {
        let node = |(id, stage): (i64, &Stage)| {
            let card = Card { stage: *stage, takes_shards: true, ..Card::default() };
            Node { id: NodeId(id), number: id as u32, seat: String::new(), card }
        };
        Census {
            nodes: (1..).zip(stages).map(node).collect(),
            owners: (1..).zip(owners.iter().copied().map(NodeId)).collect(),
        }
    }

    fn plan(stages: &[Stage], owners: &[i64]) -> Vec<i64> {
        census(stages, owners).plan(owners.len()).into_iter().map(|id| id.0).collect()
    }

    #[test]
    fn only_the_shards_that_must_move_do() {
        use Stage::{Leaving, Serving, Starting};
        assert_eq!(plan(&[Serving, Serving], &[1, 1, 1, 1]), [1, 1, 2, 2]);
        assert_eq!(plan(&[Serving, Serving, Serving], &[2, 2, 1, 1]), [2, 3, 1, 1]);
        assert_eq!(plan(&[Leaving, Serving, Serving], &[1, 2, 3, 1]), [2, 2, 3, 3]);
        assert_eq!(plan(&[Serving, Starting], &[9, 1, 9, 0]), [1, 1, 1, 1]);
        assert_eq!(plan(&[Leaving], &[1, 1]), [0; 0]);
    }

    #[test]
    fn moves_made_in_any_order_end_in_even_shares_and_no_shard_moves_twice() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let (stages, shards) = (vec![Stage::Serving; rng.usize(1..6)], rng.usize(1..17));
            let mut owners: Vec<_> = (0..shards).map(|_| rng.i64(0..=stages.len() as i64)).collect();
            let mut moves = 0;
            loop {
                let planned = plan(&stages, &owners);
                let misplaced = (0..shards).filter(|shard| planned[*shard] != owners[*shard]);
                let Some(shard) = rng.choice(misplaced.collect::<Vec<_>>()) else { break };
                owners[shard] = planned[shard];
                moves += 1;
                assert!(moves <= shards, "{owners:?}");
            }
            let counts = (1..=stages.len() as i64).map(|id| owners.iter().filter(|owner| **owner == id).count());
            assert!(counts.clone().max().unwrap() - counts.min().unwrap() <= 1, "{owners:?}");
        }
    }
}
