//! The project's targets for speed and memory, and the table that holds the figures against them.

use anyhow::{Result, ensure};

use super::series::Reports;
use super::series::Series::{self, Load, Restart, Start};
use super::series::Server::{InMemory, Ours, Peer, SlowSync};
use super::table::{CPU, PEAK, RATE, align, median};

/// A series, and a member of its reports.
type Figure = (Series<'static>, &'static str);

pub struct Row {
    /// What `--row` calls it. Rows that come from the same runs share a name.
    name: &'static str,
    measure: &'static str,
    ours: Figure,
    /// With one, the bounds are on the ratio of ours to it.
    base: Option<Figure>,
    must: f64,
    goal: Option<f64>,
}

const CYCLE: Figure = (Load(Ours, "cycle"), RATE);
const RULES: Figure = (Load(Ours, "rules"), RATE);
const BACKLOG: &str = "backlog --messages 1000000";
const TRICKLE: &str = "pipe-latency --seconds 15";
const CROWD: &str = "cycle --connections 256";

const ROWS: [Row; 15] = [
    Row::of("cycle", "messages/s", CYCLE, 1.1).goal(1.5).against_peer(),
    Row::of("fifo", "messages/s", (Load(Ours, "fifo"), RATE), 1.1).goal(1.5).against_peer(),
    Row::of("rules", "messages/s, 300 rules", RULES, 2.0).goal(3.0).against_peer(),
    Row::of("many-rules", "messages/s, 10,000 rules against 300", (Load(Ours, "rules --rules 10000"), RATE), 0.7)
        .goal(0.9)
        .against(RULES),
    Row::of("send", "messages/s, 64 connections", (Load(Ours, "send --connections 64"), RATE), 1.0)
        .goal(1.5)
        .against_peer(),
    Row::of("backlog", "messages/s, 1 million", (Load(Ours, BACKLOG), RATE), 1.0).against_peer(),
    Row::of("backlog", "peak MiB", (Load(Ours, BACKLOG), PEAK), 0.25).goal(0.1).against_peer(),
    Row::of("memory", "CPU µs a message, cycle in memory", (Load(InMemory, "cycle"), CPU), 0.65)
        .goal(0.5)
        .against_peer(),
    Row::of("pipe", "messages/s, against cycle", (Load(Ours, "pipe"), RATE), 2.0).goal(4.0).against(CYCLE),
    Row::of("pipe-latency", "p99 ms, against an idle send", (Load(Ours, TRICKLE), "p99_ms"), 5.0)
        .goal(2.0)
        .against((Load(Ours, TRICKLE), "ack_p50_ms")),
    Row::of("slow-sync", "messages/s, 2 ms more a sync, against none", (Load(SlowSync, CROWD), RATE), 0.7)
        .goal(0.9)
        .against((Load(Ours, CROWD), RATE)),
    Row::of("start", "ms to healthy", (Start, "ms"), 100.0).goal(20.0),
    Row::of("start", "idle MiB", (Start, "mib"), 30.0).goal(15.0),
    Row::of("restart", "ms to a message, 10 million stored", (Restart, "ms"), 2000.0).goal(500.0),
    Row::of("restart", "peak MiB", (Restart, "mib"), 400.0),
];

impl Row {
    const fn of(name: &'static str, measure: &'static str, ours: Figure, must: f64) -> Self {
        Self { name, measure, ours, base: None, must, goal: None }
    }

    const fn goal(self, goal: f64) -> Self {
        Self { goal: Some(goal), ..self }
    }

    const fn against(self, base: Figure) -> Self {
        Self { base: Some(base), ..self }
    }

    const fn against_peer(self) -> Self {
        let (Load(_, workload), member) = self.ours else { panic!("the peer only runs the yardstick") };
        self.against((Load(Peer, workload), member))
    }

    pub fn series(&self) -> impl Iterator<Item = Series<'static>> {
        [self.ours].into_iter().chain(self.base).map(|(series, _)| series)
    }

    fn cells(&self, reports: &Reports) -> Vec<String> {
        let figure = |(series, member): Figure| median(reports.get(&series)?, member);
        let (ours, base) = (figure(self.ours), self.base.and_then(figure));
        let ratio = ours.zip(base).map(|(ours, base)| ours / base);
        let (judged, unit) = if self.base.is_some() { (ratio, " ×") } else { (ours, "") };
        let is_floor = self.ours.1 == RATE;
        let verdict = |bound: f64| {
            let is_met = judged.map(|value| if is_floor { value >= bound } else { value <= bound });
            let word = is_met.map_or("-", |is_met| if is_met { "met" } else { "MISSED" });
            [format!("{} {bound}{unit}", if is_floor { '≥' } else { '≤' }), word.into()]
        };
        let show = |value: f64| format!("{value:.*}", if value < 100.0 { 2 } else { 0 });
        let figures = [ours, base, ratio].map(|value| value.map_or("-".into(), show));
        let verdicts = [verdict(self.must), self.goal.map(verdict).unwrap_or_default()].concat();
        [self.name.into(), self.measure.into()].into_iter().chain(figures).chain(verdicts).collect()
    }
}

/// The rows with these names, or all for none.
pub fn choose(names: &[String]) -> Result<Vec<Row>> {
    let mut known = ROWS.map(|row| row.name).to_vec();
    known.dedup();
    for name in names {
        ensure!(known.contains(&&**name), "there is no row {name:?}, only {}", known.join(", "));
    }
    Ok(ROWS.into_iter().filter(|row| names.is_empty() || names.iter().any(|name| name == row.name)).collect())
}

pub fn render(rows: &[Row], reports: &Reports) -> String {
    let headings = ["row", "measure", "ours", "against", "ratio", "must reach", "", "goal", ""].map(String::from);
    align(&[headings.into()].into_iter().chain(rows.iter().map(|row| row.cells(reports))).collect::<Vec<_>>())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn rates_have_floors_and_costs_have_ceilings() {
        let rows = choose(&["start", "backlog", "fifo"].map(String::from)).unwrap();
        let reports = Reports::from([
            (Load(Ours, "fifo"), vec![json!({ RATE: 500 })]),
            (Load(Ours, BACKLOG), vec![json!({ RATE: 900, PEAK: 200 })]),
            (Load(Peer, BACKLOG), vec![json!({ RATE: 1000, PEAK: 1000 })]),
            (Start, vec![json!({ "ms": 20, "mib": 31 })]),
        ]);
        let lines: Vec<_> = rows.iter().map(|row| row.cells(&reports)[2..].join("|")).collect();
        let expected = [
            "500|-|-|≥ 1.1 ×|-|≥ 1.5 ×|-",
            "900|1000|0.90|≥ 1 ×|MISSED||",
            "200|1000|0.20|≤ 0.25 ×|met|≤ 0.1 ×|MISSED",
            "20.00|-|-|≤ 100|met|≤ 20|met",
            "31.00|-|-|≤ 30|MISSED|≤ 15|MISSED",
        ];
        assert_eq!(lines, expected);
    }

    #[test]
    fn an_unknown_row_is_refused_with_the_known_ones() {
        let error = choose(&["cylce".into()]).err().unwrap().to_string();
        assert!(error.starts_with(r#"there is no row "cylce", only cycle, fifo,"#), "{error}");
    }
}
