//! ListMetrics.

use engine::metrics::{Minute, published};
use wire::Error;
use wire::cloudwatch::error::INVALID_NEXT_TOKEN;
use wire::cloudwatch::{Dimension, DimensionFilter, ListMetricsInput, ListMetricsOutput, Metric};

use crate::api::{Caller, paging};

/// AWS's limits.
const PAGE_METRICS: usize = 500;
const LISTED_MINUTES: i64 = 14 * 24 * 60;
const RECENTLY_ACTIVE_MINUTES: i64 = 3 * 60;

pub async fn list_metrics(caller: &Caller<'_>, request: ListMetricsInput) -> Result<ListMetricsOutput, Error> {
    let span = if request.recently_active.is_some() { RECENTLY_ACTIVE_MINUTES } else { LISTED_MINUTES };
    let (since, mut all) = (Minute(Minute::of(caller.engine.clock.now()).0 - span), Vec::new());
    let admits = |filter: &Option<String>, value: &str| filter.as_ref().is_none_or(|wanted| wanted == value);
    published::list(caller.engine, caller.region, caller.account, since, |namespace, name, dimensions| {
        let is_met = |filter: &DimensionFilter| {
            dimensions.iter().any(|(name, value)| filter.name == *name && admits(&filter.value, value))
        };
        if admits(&request.namespace, namespace)
            && admits(&request.metric_name, name)
            && admits(&request.owning_account, caller.account)
            && request.dimensions.iter().flatten().all(is_met)
        {
            let dimension = |&(name, value): &(&str, &str)| Dimension { name: name.into(), value: value.into() };
            let metric = Metric {
                namespace: Some(namespace.into()),
                metric_name: Some(name.into()),
                dimensions: Some(dimensions.iter().map(dimension).collect()),
            };
            all.push((format!("{namespace} {dimensions:?} {name}"), metric));
        }
    })
    .await?;
    all.sort_unstable_by(|(a, _), (b, _)| a.cmp(b));
    let (page, next_token) = paging::slice(&all, |(key, _)| key, "AWS/", request.next_token.as_deref(), PAGE_METRICS)
        .map_err(|_| INVALID_NEXT_TOKEN.with("The NextToken is not valid."))?;
    let owning_accounts =
        request.include_linked_accounts.filter(|it| *it).map(|_| vec![caller.account.into(); page.len()]);
    Ok(ListMetricsOutput {
        metrics: Some(page.iter().map(|(_, metric)| metric.clone()).collect()),
        next_token,
        owning_accounts,
    })
}
