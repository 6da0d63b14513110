//! Amazon CloudWatch: the three operations that read metrics.

mod data;
mod listing;
mod periods;

use engine::metrics::published::Reading;
use wire::Error;
use wire::cloudwatch::error::{INVALID_PARAMETER_COMBINATION, INVALID_PARAMETER_VALUE};
use wire::cloudwatch::{Datapoint, GetMetricStatisticsInput, GetMetricStatisticsOutput};

use self::periods::Statistic;
use super::{Caller, operations, resources};

/// The most periods that one `GetMetricStatistics` may cover (AWS).
const DATAPOINTS_MAX: i64 = 1440;

operations! {
    "cloudwatch", |request|
    "GetMetricData" on resources::all() => data::get_metric_data,
    "GetMetricStatistics" on resources::all() => get_metric_statistics,
    "ListMetrics" on resources::all() => listing::list_metrics,
}

fn invalid(message: impl Into<String>) -> Error {
    INVALID_PARAMETER_VALUE.with(message.into())
}

async fn get_metric_statistics(
    caller: &Caller<'_>,
    request: GetMetricStatisticsInput,
) -> Result<GetMetricStatisticsOutput, Error> {
    let names = match (&request.statistics, &request.extended_statistics) {
        (Some(names), None) => names,
        (None, Some(_)) => return Err(Statistic::unknown()),
        _ => return Err(INVALID_PARAMETER_COMBINATION.with("Specify either Statistics or ExtendedStatistics.")),
    };
    let statistics = names.iter().map(|name| Statistic::named(name)).collect::<Result<Vec<_>, _>>()?;
    let minutes = periods::minutes(request.start_time, request.end_time)?;
    let periods = periods::from(minutes.start, request.period)?;
    let asked = (request.end_time.as_millis() - request.start_time.as_millis()) / 1000 / i64::from(request.period);
    if asked > DATAPOINTS_MAX {
        return Err(INVALID_PARAMETER_COMBINATION.with(format!(
            "You have requested up to {asked} datapoints, which exceeds the limit of {DATAPOINTS_MAX}. You may reduce \
             the datapoints requested by increasing Period, or decreasing the time range."
        )));
    }
    let (namespace, name) = (&request.namespace, &request.metric_name);
    let mut datapoints = Vec::new();
    if let Some(series) = periods::find(caller, namespace, name, &request.dimensions, &request.unit) {
        for (start, tally) in periods.gather(Reading::new(caller.engine, minutes).values(&series).await?) {
            let value = |statistic: Statistic| statistics.contains(&statistic).then(|| statistic.of(tally));
            datapoints.push(Datapoint {
                timestamp: Some(periods::timestamp(start)),
                sample_count: value(Statistic::SampleCount),
                average: value(Statistic::Average),
                sum: value(Statistic::Sum),
                minimum: value(Statistic::Minimum),
                maximum: value(Statistic::Maximum),
                unit: Some(format!("{:?}", series.unit)),
                extended_statistics: None,
            });
        }
    }
    Ok(GetMetricStatisticsOutput { label: Some(request.metric_name), datapoints: Some(datapoints) })
}
