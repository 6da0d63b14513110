//! `queuebridge cluster`.

use super::client::Connection;
use super::table::Table;
use crate::control::cluster::{ClusterStatus, NodeStatus};

pub async fn run(connection: Connection) -> anyhow::Result<()> {
    let status: ClusterStatus = connection.call("cluster", &()).await?;
    connection.print(&status, || {
        if status.nodes.is_empty() {
            return "The server runs alone. Nodes that are given the same --store postgres://... form a cluster."
                .into();
        }
        let table = Table::of(["NODE", "ADDRESS", "HOST", "STATE", "VERSION", "SHARDS"], status.nodes.iter().map(row));
        match list(&status.unowned).as_str() {
            "" => table,
            unowned => format!("{table}\n\nShards that are waiting for a node: {unowned}."),
        }
    })
}

fn row(node: &NodeStatus) -> [String; 6] {
    let (address, state) = (node.address.clone().unwrap_or_default(), format!("{:?}", node.state).to_uppercase());
    [node.number.to_string(), address, node.host.clone(), state, node.version.clone(), list(&node.shards)]
}

fn list(shards: &[u16]) -> String {
    shards.iter().map(u16::to_string).collect::<Vec<_>>().join(", ")
}
