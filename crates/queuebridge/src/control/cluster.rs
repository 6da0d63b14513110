//! The nodes, and the shards that each has.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use engine::cluster::{Node, Stage};
use serde::{Deserialize, Serialize};
use shard::ShardId;

use crate::server::Server;

#[derive(Serialize, Deserialize)]
pub struct ClusterStatus {
    /// Empty on a store that only one node can use.
    pub nodes: Vec<NodeStatus>,
    /// Shards that no node has at the moment.
    pub unowned: Vec<u16>,
}

#[derive(Serialize, Deserialize)]
pub struct NodeStatus {
    pub number: u32,
    pub address: Option<String>,
    pub host: String,
    pub state: Stage,
    pub version: String,
    pub shards: Vec<u16>,
    /// Whether it is the one that answered.
    pub is_this_node: bool,
}

pub async fn status(State(server): State<Arc<Server>>) -> Json<ClusterStatus> {
    let Some(cluster) = &server.engine.cluster else {
        return Json(ClusterStatus { nodes: Vec::new(), unowned: Vec::new() });
    };
    let census = cluster.census();
    let shards_of = |node: Option<&Node>| {
        let is_its = |shard: &ShardId| census.owner(*shard).map(|owner| owner.id) == node.map(|node| node.id);
        server.engine.shards().iter().map(|shard| shard.id()).filter(is_its).map(|shard| shard.0).collect()
    };
    let describe = |node: &Node| NodeStatus {
        number: node.number,
        address: node.card.address.clone(),
        host: node.card.host.clone(),
        state: node.card.stage,
        version: node.card.version.clone(),
        shards: shards_of(Some(node)),
        is_this_node: node.id == cluster.own_id(),
    };
    Json(ClusterStatus { nodes: census.nodes.iter().map(describe).collect(), unowned: shards_of(None) })
}
