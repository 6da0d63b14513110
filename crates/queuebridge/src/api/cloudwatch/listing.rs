//! ListMetrics.

use std::ops::ControlFlow;

use engine::metrics::Minute;
use engine::metrics::published::{self, Listing};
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
    let invalid_token = || INVALID_NEXT_TOKEN.with("The NextToken is not valid.");
    let last = paging::after("arn:", request.next_token.as_deref()).map_err(|_| invalid_token())?;
    let after = last.as_deref().map(|last| read_position(last).ok_or_else(invalid_token)).transpose()?;
    let (since, mut found) = (Minute(Minute::of(caller.engine.clock.now()).0 - span), Vec::new());
    published::list(caller.engine, (caller.region, caller.account), since, after, |listing| {
        if is_wanted(caller, &request, &listing) {
            let Listing { namespace, name, dimensions, position: (arn, number) } = listing;
            let dimension = |(name, value): (&str, &str)| Dimension { name: name.into(), value: value.into() };
            let metric = Metric {
                namespace: Some(namespace.into()),
                metric_name: Some(name.into()),
                dimensions: Some(dimensions.into_iter().map(dimension).collect()),
            };
            found.push((format!("{arn} {number}"), metric));
        }
        // One more than a page shows that there is another.
        if found.len() > PAGE_METRICS { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    })
    .await?;
    let next_token = found.get(PAGE_METRICS).map(|_| paging::token_for(&found[PAGE_METRICS - 1].0));
    let page: Vec<_> = found.into_iter().take(PAGE_METRICS).map(|(_, metric)| metric).collect();
    let owning_accounts =
        request.include_linked_accounts.filter(|it| *it).map(|_| vec![caller.account.into(); page.len()]);
    Ok(ListMetricsOutput { metrics: Some(page), next_token, owning_accounts })
}

fn read_position(text: &str) -> Option<(&str, usize)> {
    let (arn, number) = text.rsplit_once(' ')?;
    Some((arn, number.parse().ok()?))
}

fn is_wanted(caller: &Caller, request: &ListMetricsInput, listing: &Listing) -> bool {
    let admits = |filter: &Option<String>, value: &str| filter.as_ref().is_none_or(|wanted| wanted == value);
    let is_met = |filter: &DimensionFilter| {
        listing.dimensions.iter().any(|(name, value)| filter.name == *name && admits(&filter.value, value))
    };
    admits(&request.namespace, listing.namespace)
        && admits(&request.metric_name, listing.name)
        && admits(&request.owning_account, caller.account)
        && request.dimensions.iter().flatten().all(is_met)
}
