//! GetMetricData. A page is a window of time, sized so that it could not hold too many points if every period had data.

use std::collections::HashSet;
use std::ops::Range;

use engine::metrics::math::{Series, Sheet};
use engine::metrics::published::{Found, Reading};
use engine::metrics::{Minute, Periods, history};
use wire::Error;
use wire::cloudwatch::error::{INVALID_NEXT_TOKEN, INVALID_PARAMETER_COMBINATION, MISSING_PARAMETER};
use wire::cloudwatch::{GetMetricDataInput, GetMetricDataOutput, MetricDataQuery, MetricDataResult, MetricStat};

use super::invalid;
use super::periods::{self, Statistic};
use crate::api::Caller;

/// AWS's limits for one call.
const QUERIES_MAX: usize = 500;
const DATAPOINTS_MAX: usize = 100_800;

/// A query for a metric.
struct Lookup<'a> {
    id: &'a str,
    series: Option<Found>,
    periods: Periods,
    statistic: Statistic,
}

pub async fn get_metric_data(caller: &Caller<'_>, request: GetMetricDataInput) -> Result<GetMetricDataOutput, Error> {
    let (queries, minutes) = (&request.metric_data_queries, periods::minutes(request.start_time, request.end_time)?);
    check(caller, queries)?;
    let of_metrics = queries.iter().filter_map(|query| Some((&*query.id, query.metric_stat.as_ref()?)));
    let mut lookups =
        of_metrics.map(|(id, stat)| lookup(caller, id, stat, minutes.start)).collect::<Result<Vec<_>, _>>()?;
    lookups.sort_by(|a, b| a.series.as_ref().map(|it| &it.arn).cmp(&b.series.as_ref().map(|it| &it.arn)));

    let is_ascending = request.scan_by.as_deref() == Some("TimestampAscending");
    let longest = lookups.iter().map(|lookup| lookup.periods.minutes).max().unwrap_or(1);
    let retained = history::retained(caller.engine);
    let whole = minutes.start.max(Minute(retained.start().0 - longest))..minutes.end.min(retained.end().next());
    let (window, next) = page(&request, &lookups, whole, is_ascending)?;

    let mut sheet = Sheet::new(window.clone());
    let mut reading = Reading::new(caller.engine, window.start..minutes.end.min(Minute(window.end.0 + longest)));
    for Lookup { id, series, periods, statistic } in lookups {
        let values = if let Some(series) = series { reading.values(&series).await? } else { Vec::new() };
        let points = periods.gather(values).into_iter().filter(|(start, _)| window.contains(start));
        sheet.add_metric(
            id,
            Series { periods, points: points.map(|(start, tally)| (start, statistic.of(tally))).collect() },
        );
    }
    queries.iter().for_each(|query| query.expression.iter().for_each(|text| sheet.add_expression(&query.id, text)));

    let mut results = Vec::new();
    for query in queries {
        let series = sheet
            .series(&query.id)
            .map_err(|reason| invalid(format!("Error in expression '{}': {reason}", query.id)))?;
        if query.return_data != Some(false) {
            results.push(result(query, &series, is_ascending, next.is_some()));
        }
    }
    let next_token = next.map(|minute| minute.0.to_string());
    Ok(GetMetricDataOutput { metric_data_results: Some(results), next_token, messages: Some(Vec::new()) })
}

fn check(caller: &Caller, queries: &[MetricDataQuery]) -> Result<(), Error> {
    if !(1..=QUERIES_MAX).contains(&queries.len()) {
        return Err(invalid(format!("MetricDataQueries must have from 1 to {QUERIES_MAX} members.")));
    }
    let mut ids = HashSet::new();
    for MetricDataQuery { id, metric_stat, expression, account_id, .. } in queries {
        let is_word = id.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        if !is_word || !id.starts_with(|first: char| first.is_ascii_lowercase()) {
            return Err(invalid(format!("The Id {id} does not match ^[a-z][a-zA-Z0-9_]*$.")));
        }
        if !ids.insert(id) {
            return Err(invalid(format!("The Id {id} is not unique.")));
        }
        if metric_stat.is_some() == expression.is_some() {
            return Err(INVALID_PARAMETER_COMBINATION
                .with(format!("The query {id} must have either MetricStat or Expression.")));
        }
        if account_id.as_ref().is_some_and(|account| account != caller.account) {
            return Err(invalid("queuebridge gives an account only its own metrics. Leave AccountId out."));
        }
    }
    Ok(())
}

fn lookup<'a>(caller: &Caller, id: &'a str, stat: &MetricStat, start: Minute) -> Result<Lookup<'a>, Error> {
    let MetricStat { metric, period, stat, unit } = stat;
    let (namespace, name) = (metric.namespace.as_ref().zip(metric.metric_name.as_ref()))
        .ok_or_else(|| MISSING_PARAMETER.with(format!("The metric of {id} needs a Namespace and a MetricName.")))?;
    let series = periods::find(caller, namespace, name, &metric.dimensions, unit);
    Ok(Lookup { id, series, periods: periods::from(start, *period)?, statistic: Statistic::named(stat)? })
}

/// The window of this page, and the edge at which the next begins. A page has at least one minute.
fn page(
    request: &GetMetricDataInput,
    lookups: &[Lookup],
    whole: Range<Minute>,
    is_ascending: bool,
) -> Result<(Range<Minute>, Option<Minute>), Error> {
    let limit =
        request.max_datapoints.map_or(Some(DATAPOINTS_MAX), |max| usize::try_from(max).ok().filter(|max| *max > 0));
    let limit = limit.ok_or_else(|| invalid("MaxDatapoints must be at least 1."))?.min(DATAPOINTS_MAX);
    let edge = request.next_token.as_deref().map(str::parse::<i32>).transpose();
    let edge =
        edge.map_err(|_| INVALID_NEXT_TOKEN.with("The NextToken is not valid."))?.map(|edge| Minute(edge.into()));
    let left = match edge {
        Some(edge) if is_ascending => whole.start.max(edge)..whole.end,
        Some(edge) => whole.start..whole.end.min(edge),
        None => whole,
    };
    let window = |length: i64| match is_ascending {
        true => left.start..Minute(left.start.0 + length),
        false => Minute(left.end.0 - length)..left.end,
    };
    let points = |length| {
        let counts = || lookups.iter().map(|lookup| lookup.periods.starts(&window(length)).len());
        counts().sum::<usize>() + counts().max().unwrap_or(0) * (request.metric_data_queries.len() - lookups.len())
    };
    let (mut fits, mut too_long) = (1, left.end.0 - left.start.0);
    if too_long <= fits || points(too_long) <= limit {
        return Ok((left, None));
    }
    while too_long - fits > 1 {
        let middle = fits.midpoint(too_long);
        if points(middle) <= limit { fits = middle } else { too_long = middle }
    }
    let window = window(fits);
    Ok((window.clone(), Some(if is_ascending { window.end } else { window.start })))
}

fn result(query: &MetricDataQuery, series: &Series, is_ascending: bool, has_more: bool) -> MetricDataResult {
    let mut points: Vec<_> = series.points.iter().map(|(start, value)| (periods::timestamp(*start), *value)).collect();
    if !is_ascending {
        points.reverse();
    }
    let (timestamps, values) = points.into_iter().unzip();
    let metric_name = query.metric_stat.as_ref().and_then(|stat| stat.metric.metric_name.as_ref());
    MetricDataResult {
        id: Some(query.id.clone()),
        label: Some(query.label.as_ref().or(metric_name).unwrap_or(&query.id).clone()),
        timestamps: Some(timestamps),
        values: Some(values),
        status_code: Some(if has_more { "PartialData" } else { "Complete" }.into()),
        messages: None,
    }
}
