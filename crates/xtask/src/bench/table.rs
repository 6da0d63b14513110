//! Medians, and the table of scenarios that were asked for by name.

use serde_json::Value;

use super::series::{Reports, Series, Server};

pub const RATE: &str = "msgs_per_s";
pub const CPU: &str = "server_cpu_us_per_msg";
pub const PEAK: &str = "server_peak_rss_mib";

/// Each column's heading, its member of the yardstick's report, and its decimals.
const COLUMNS: [(&str, &str, usize); 4] =
    [("messages/s", RATE, 0), ("CPU µs/msg", CPU, 1), ("peak MiB", PEAK, 0), ("p50 ms", "p50_ms", 2)];

pub fn failures(reports: &[Value]) -> usize {
    reports.iter().filter(|report| report["passed"] != true).count()
}

pub fn render(all: &Reports) -> String {
    let headings = ["scenario", "server"].into_iter().chain(COLUMNS.map(|(heading, ..)| heading));
    let mut lines = vec![headings.chain(["failed", "ratio"]).map(String::from).collect()];
    for (series, reports) in all {
        let Series::Load(server, scenario) = *series else { continue };
        let (base, base_name) = match scenario {
            "pipe" => (Series::Load(Server::Ours, "cycle"), "our cycle"),
            _ => (Series::Load(Server::Peer, scenario), "the peer"),
        };
        let base = all.get(&base).filter(|_| server != Server::Peer).and_then(|base| median(base, RATE));
        let ratio = median(reports, RATE).zip(base).map(|(ours, base)| format!("{:.2} of {base_name}", ours / base));
        let mut cells = vec![scenario.into(), if server == Server::Peer { "peer" } else { "queuebridge" }.into()];
        cells.extend(COLUMNS.map(|(_, member, decimals)| {
            median(reports, member).map_or("-".into(), |value| format!("{value:.decimals$}"))
        }));
        cells.extend([format!("{}/{}", failures(reports), reports.len()), ratio.unwrap_or_default()]);
        lines.push(cells);
    }
    align(&lines)
}

/// Sets the first two columns to the left, and the others to the right.
pub fn align(lines: &[Vec<String>]) -> String {
    let pad = |(column, cell): (usize, &String)| {
        let width = lines.iter().map(|cells| cells[column].chars().count()).max().unwrap_or_default();
        if column < 2 { format!("{cell:<width$}  ") } else { format!("{cell:>width$}  ") }
    };
    let line = |cells: &Vec<String>| cells.iter().enumerate().map(pad).collect::<String>().trim_end().to_owned();
    lines.iter().map(line).collect::<Vec<_>>().join("\n")
}

pub fn median(reports: &[Value], member: &str) -> Option<f64> {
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
        let table = render(&Reports::from([
            (Series::Load(Server::Ours, "cycle"), reports(&[900, 1, 80])),
            (Series::Load(Server::Peer, "cycle"), reports(&[110, 90])),
            (Series::Load(Server::Ours, "pipe"), reports(&[40])),
        ]));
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
