//! One resource's counters. Counting is an atomic add or two, with no lock, look-up or allocation.

use std::fmt;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;

use super::history::Series;
use super::recent::Past;
use super::{Metrics, Row, Stat, Subject, Tally};

/// The default counts nothing, and any other only the stats of its kind.
#[derive(Clone, Default)]
pub struct Meter(pub(super) Option<Arc<Cells>>);

pub(super) struct Cells {
    first_stat: u8,
    cells: Box<[Cell]>,
    running: AtomicU64,
    /// Its own history, and that of its parents.
    pub series: Vec<Series>,
    /// Where its account lists the series that have data.
    pub index: Series,
    pub past: Mutex<Past>,
}

/// The count and the sum only rise. The extremes are those of the open minute, and `min` is `u64::MAX` without a value.
struct Cell {
    count: AtomicU64,
    sum: AtomicU64,
    min: AtomicU64,
    max: AtomicU64,
    /// The count and the sum when the open minute began.
    closed: [AtomicU64; 2],
}

impl Cell {
    fn new() -> Self {
        Self { count: 0.into(), sum: 0.into(), min: u64::MAX.into(), max: 0.into(), closed: Default::default() }
    }

    /// What came in the open minute. With `close`, the next one begins. A value that is being added meanwhile may have
    /// its sum in one minute and its count in the other.
    fn open_minute(&self, close: bool) -> Option<Tally> {
        let read = |value: &AtomicU64, next| if close { value.swap(next, Relaxed) } else { value.load(Relaxed) };
        let since = |total: &AtomicU64, closed| {
            let total = total.load(Relaxed);
            total.saturating_sub(read(closed, total))
        };
        let count = Some(since(&self.count, &self.closed[0])).filter(|count| *count > 0)?;
        let (sum, min, max) = (since(&self.sum, &self.closed[1]), read(&self.min, u64::MAX), read(&self.max, 0));
        Some(Tally { count, sum, min: min.min(max), max })
    }
}

impl Cells {
    fn row(&self, tally: impl Fn(&Cell) -> Option<Tally>) -> Row {
        Row((self.first_stat..).zip(&self.cells).filter_map(|(number, cell)| Some((number, tally(cell)?))).collect())
    }

    pub fn open_minute(&self) -> Row {
        self.row(|cell| cell.open_minute(false))
    }

    pub fn close_minute(&self) -> Row {
        self.row(|cell| cell.open_minute(true))
    }
}

impl Meter {
    pub(super) fn new(subject: Subject) -> Self {
        let stats = subject.kind.stats();
        let parents = subject.parents().map(|arn| Series::counts(&arn));
        Self(Some(Arc::new(Cells {
            first_stat: *stats.start(),
            cells: stats.map(|_| Cell::new()).collect(),
            running: 0.into(),
            series: [Series::counts(subject.arn)].into_iter().chain(parents).collect(),
            index: Series::index(subject.region, subject.account),
            past: Mutex::default(),
        })))
    }

    fn cell(&self, stat: Stat) -> Option<&Cell> {
        let cells = self.0.as_ref()?;
        cells.cells.get(usize::from((stat as u8).wrapping_sub(cells.first_stat)))
    }

    /// For a stat that is only counted. `count` may be a condition.
    pub fn add(&self, stat: Stat, count: impl Into<usize>) {
        let count = count.into() as u64;
        if let Some(cell) = self.cell(stat).filter(|_| count > 0) {
            cell.count.fetch_add(count, Relaxed);
        }
    }

    pub fn count(&self, stat: Stat) {
        self.add(stat, true);
    }

    /// For a stat that is given values.
    pub fn observe(&self, stat: Stat, value: u64) {
        let Some(cell) = self.cell(stat) else { return };
        // Most values are no new extreme, and a load is cheaper than an exchange.
        if value < cell.min.load(Relaxed) {
            cell.min.fetch_min(value, Relaxed);
        }
        if value > cell.max.load(Relaxed) {
            cell.max.fetch_max(value, Relaxed);
        }
        if value > 0 {
            cell.sum.fetch_add(value, Relaxed);
        }
        cell.count.fetch_add(1, Relaxed);
    }

    pub fn time(&self, stat: Stat, span: Duration) {
        self.observe(stat, span.as_millis() as u64);
    }

    /// Counts towards [`Stat::Concurrency`] until it is dropped.
    pub fn start_running(&self) -> Running {
        if let Some(cells) = &self.0 {
            self.observe(Stat::Concurrency, cells.running.fetch_add(1, Relaxed) + 1);
        }
        Running(self.clone())
    }

    /// Counts and sums only.
    pub(super) fn totals(&self) -> Row {
        let total = |cell: &Cell| {
            let (count, sum) = (cell.count.load(Relaxed), cell.sum.load(Relaxed));
            (count > 0).then_some(Tally { count, sum, ..Tally::default() })
        };
        self.0.as_ref().map(|cells| cells.row(total)).unwrap_or_default()
    }
}

impl fmt::Debug for Meter {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Meter")
    }
}

pub struct Running(Meter);

impl Drop for Running {
    fn drop(&mut self) {
        self.0.0.as_ref().map(|cells| cells.running.fetch_sub(1, Relaxed));
    }
}

/// A meter that is looked up on first use, so that an idle resource has none.
#[derive(Clone, Debug, Default)]
pub struct LazyMeter(OnceLock<Meter>);

impl LazyMeter {
    pub(crate) fn get(&self, metrics: &Metrics, arn: &str) -> &Meter {
        self.0.get_or_init(|| metrics.meter(arn))
    }
}

#[test]
fn a_closed_minute_leaves_its_values_in_the_totals_only() {
    let meter = Meter::new(Subject::parse("arn:aws:sqs:us-east-1:1:orders").unwrap());
    let cells = meter.0.as_ref().unwrap();
    [7, 2, 9].into_iter().for_each(|size| meter.observe(Stat::Sent, size));
    meter.count(Stat::Matched);
    let first = cells.close_minute();
    assert_eq!(first.0, [(Stat::Sent as u8, Tally { count: 3, sum: 18, min: 2, max: 9 })]);
    meter.observe(Stat::Sent, 5);
    assert_eq!(cells.open_minute().tally(&[Stat::Sent]), Tally::of(5));
    assert_eq!(meter.totals().tally(&[Stat::Sent]).sum, 23);
}
