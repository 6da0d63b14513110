//! Reads what lives only in each node's memory.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Cluster, Node, Request, Response};
use crate::engine::Engine;

/// A new kind needs a line in [`answer`].
pub(crate) trait Question: Serialize + DeserializeOwned + Sync {
    /// Names it between nodes.
    const NAME: &'static str;
    type Answer: Serialize + DeserializeOwned + Send;

    /// This node's answer.
    fn answer(&self, engine: &Engine) -> impl Future<Output = Self::Answer> + Send;
}

pub struct Answers<T> {
    /// This node's comes first.
    pub given: Vec<T>,
    /// Nodes that did not answer.
    pub silent: usize,
}

pub(super) async fn answer(engine: &Engine, name: &str, question: &str) -> Option<String> {
    macro_rules! one_of {
        ($($kind:ty,)*) => {
            $(if name == <$kind>::NAME {
                return serde_json::to_string(&serde_json::from_str::<$kind>(question).ok()?.answer(engine).await).ok();
            })*
        };
    }
    one_of! {
        crate::catalog::Yield,
        crate::keyring::OwnKey,
        crate::metrics::RecentOf,
        crate::metrics::history::Unsaved,
        crate::pipes::Troubles,
        crate::time_travel::Rest,
        crate::trace::Sought,
        crate::trace::TailQuestion,
    }
    None
}

impl Cluster {
    pub(crate) async fn ask<Q: Question>(&self, node: &Node, question: &Q) -> Option<Q::Answer> {
        let request = Request::Ask { name: Q::NAME.into(), question: serde_json::to_string(question).ok()? };
        match self.link_to(node).await?.send(request).response().await {
            Response::Answer(answer) => serde_json::from_str(&answer).ok(),
            _ => None,
        }
    }

    pub(crate) async fn ask_others<Q: Question>(&self, question: &Q) -> Vec<Option<Q::Answer>> {
        let census = self.census();
        let others = census.serving_beside(self.own_id());
        futures_util::future::join_all(others.map(|node| self.ask(node, question))).await
    }
}

impl Engine {
    /// Asks every node at once, this one too.
    pub(crate) async fn ask_all<Q: Question>(&self, question: &Q) -> Answers<Q::Answer> {
        let others =
            async { if let Some(cluster) = &self.cluster { cluster.ask_others(question).await } else { Vec::new() } };
        let (own, others) = tokio::join!(question.answer(self), others);
        let silent = others.iter().filter(|answer| answer.is_none()).count();
        Answers { given: [own].into_iter().chain(others.into_iter().flatten()).collect(), silent }
    }
}
