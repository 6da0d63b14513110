//! The table of medians.

use serde_json::Value;

const RATE: &str = "msgs_per_s";

/// Each column's heading, its member of the yardstick's report, and its decimals.
const COLUMNS: [(&str, &str, usize); 4] = [
    ("messages/s", RATE, 0),
    ("CPU µs/msg", "server_cpu_us_per_msg", 1),
    ("peak MiB", "server_peak_rss_mib", 0),
    ("p50 ms", "p50_ms", 2),
];

/// The reports of all runs of one scenario.
pub struct Series {
    pub scenario: String,
    pub ours: Vec<Value>,
    pub peer: Vec<Value>,
}

impl Series {
    pub fn new(scenario: &str) -> Self {
        Self { scenario: scenario.into(), ours: Vec::new(), peer: Vec::new() }
    }
}

pub fn failures(reports: &[Value]) -> usize {
    reports.iter().filter(|report| report["passed"] != true).count()
}

pub fn render(all: &[Series]) -> String {
    let mut lines = vec![line("scenario", "server", COLUMNS.map(|(heading, ..)| heading.into()), "failed", "ratio")];
    let cycle = all.iter().find(|series| series.scenario == "cycle").map_or(&[][..], |series| &series.ours);
    for series in all {
        let (base, name) =
            if series.scenario == "pipe" { (cycle, "our cycle") } else { (&series.peer[..], "the peer") };
        let rates = median(&series.ours, RATE).zip(median(base, RATE));
        let ratio = rates.map(|(ours, base)| format!("{:.2} of {name}", ours / base)).unwrap_or_default();
        lines.push(row(&series.scenario, "queuebridge", &series.ours, &ratio));
        if !series.peer.is_empty() {
            lines.push(row(&series.scenario, "peer", &series.peer, ""));
        }
    }
    lines.join("\n")
}

fn row(scenario: &str, server: &str, reports: &[Value], ratio: &str) -> String {
    let figures = COLUMNS
        .map(|(_, member, decimals)| median(reports, member).map_or("-".into(), |value| format!("{value:.decimals$}")));
    line(scenario, server, figures, &format!("{}/{}", failures(reports), reports.len()), ratio)
}

fn line(scenario: &str, server: &str, figures: [String; COLUMNS.len()], failed: &str, ratio: &str) -> String {
    let figures = figures.map(|figure| format!("{figure:>12}")).concat();
    format!("{scenario:<14}{server:<12}{figures}{failed:>8}  {ratio}").trim_end().into()
}

fn median(reports: &[Value], member: &str) -> Option<f64> {
    let mut values: Vec<_> = reports.iter().filter_map(|report| report[member].as_f64()).collect();
    values.sort_by(f64::total_cmp);
    let upper = values.get(values.len() / 2)?;
    Some(upper.midpoint(values[(values.len() - 1) / 2]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shows_medians_ratios_and_failures() {
        let reports =
            |rates: &[u32]| rates.iter().map(|rate| serde_json::json!({ RATE: rate, "passed": *rate > 1 })).collect();
        let cycle = Series { scenario: "cycle".into(), ours: reports(&[900, 1, 80]), peer: reports(&[110, 90]) };
        let pipe = Series { ours: reports(&[40]), ..Series::new("pipe") };
        let table = render(&[cycle, pipe]);
        let rows: Vec<_> =
            table.lines().skip(1).map(|row| row.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
        let expected = [
            "cycle queuebridge 80 - - - 1/3 0.80 of the peer",
            "cycle peer 100 - - - 0/2",
            "pipe queuebridge 40 - - - 0/1 0.50 of our cycle",
        ];
        assert_eq!(rows, expected);
    }
}
