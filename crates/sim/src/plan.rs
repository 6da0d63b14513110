//! What a seed sets up, and how often each thing fails. Many seeds switch a fault off, so that others can run deep.

use std::time::Duration;

/// An item has one of these, and a filter stops one.
pub const COLOURS: u8 = 5;
/// SQS's default.
pub const RETENTION_DEFAULT: Duration = Duration::from_secs(4 * 24 * 3600);

pub fn pick<T: Copy, const N: usize>(choices: [T; N]) -> T {
    choices[fastrand::usize(..N)]
}

pub fn one_in(count: u32) -> bool {
    fastrand::u32(..count) == 0
}

/// How often something happens, in a thousand times.
#[derive(Clone, Copy, Debug)]
pub struct Rate(pub u32);

impl Rate {
    pub fn strikes(self) -> bool {
        fastrand::u32(..1000) < self.0
    }
}

#[derive(Clone, Debug)]
pub struct Plan {
    /// Differs by seed, because ARNs decide what shares a shard.
    pub account: String,
    pub shards: u8,
    pub limits: shard::Limits,
    pub lines: Vec<Line>,
    /// The times that the process ends while clients are at work.
    pub restarts: u8,
    pub deletes_queues: bool,
    /// Without redrives, an item has one round of retries, which can be counted.
    pub redrives: bool,
    pub prize: Option<Prize>,
    pub store_faults: Rate,
    pub stalls: Rate,
    pub clock_jumps: Rate,
    pub function_faults: Rate,
}

/// What the [rivals](crate::rivals) contend for.
#[derive(Clone, Copy, Debug)]
pub enum Prize {
    Message,
    Task,
}

/// A chain that items pass through. All lines that start at a rule get the same events.
#[derive(Clone, Debug)]
pub struct Line {
    pub is_fifo: bool,
    /// Message groups, or the tenants of a standard queue. A FIFO line has at least one.
    pub groups: u8,
    pub stations: Vec<Station>,
    pub sink: Sink,
}

/// A queue with the pipe that reads it, or a rule. It hands items to the next station, or to the sink.
#[derive(Clone, Debug)]
pub struct Station {
    pub kind: Kind,
    /// The colour that its filter stops.
    pub stops: Option<u8>,
    pub has_dead_letter_queue: bool,
}

#[derive(Clone, Copy, Debug)]
pub enum Kind {
    Queue(Queue),
    Rule(Rule),
}

#[derive(Clone, Copy, Debug)]
pub struct Queue {
    pub visibility_seconds: u32,
    pub delay_seconds: u32,
    pub retention: Duration,
    pub max_receives: u32,
    pub batch_size: usize,
    pub window_seconds: u32,
    /// Its pipe calls a function on the way, and so may hand an item on more than once.
    pub is_enriched: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Rule {
    pub retries: u32,
    /// Those of Lambda, after its function has failed.
    pub function_retries: u32,
    pub maximum_age: Duration,
}

/// What takes items from the last station.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sink {
    Clients,
    /// Called by the station's pipe or rule.
    Function,
    Mapping {
        reports_failures: bool,
    },
}

/// A station, by its line and its position there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Stop {
    pub line: usize,
    pub position: usize,
}

impl Stop {
    /// That of its queue, pipe, rule and function.
    pub fn name(self) -> String {
        format!("l{}s{}", self.line, self.position)
    }

    pub fn named(name: &str) -> Option<Self> {
        let (line, position) = name.strip_prefix('l')?.split_once('s')?;
        Some(Self { line: line.parse().ok()?, position: position.parse().ok()? })
    }

    pub fn next(self) -> Self {
        Self { position: self.position + 1, ..self }
    }
}

/// Where an item can be stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Place {
    Queue(Stop),
    DeadLetters(Stop),
    Undelivered(Stop),
}

impl Place {
    pub fn stop(self) -> Stop {
        let (Self::Queue(stop) | Self::DeadLetters(stop) | Self::Undelivered(stop)) = self;
        stop
    }
}

impl Plan {
    pub(crate) fn random() -> Self {
        Self {
            account: fastrand::u64(100_000_000_000..1_000_000_000_000).to_string(),
            shards: pick([1, 2, 3, 4]),
            // So small that a few dozen messages are parked, paged and evicted.
            limits: shard::Limits {
                window: pick([1, 5, 40, 4096]),
                cache_bytes: pick([0, 4000, 1 << 20]),
                lane_bytes: pick([1, 8000, 1 << 20]),
                ..shard::Limits::default()
            },
            lines: (0..fastrand::usize(1..=3)).map(|_| Line::random()).collect(),
            restarts: pick([0, 1, 2, 4]),
            deletes_queues: one_in(4),
            redrives: !one_in(3),
            prize: one_in(3).then(|| pick([Prize::Message, Prize::Task])),
            store_faults: Rate(pick([0, 5, 20, 60])),
            stalls: Rate(pick([0, 5, 30])),
            clock_jumps: Rate(pick([0, 0, 1, 4])),
            function_faults: Rate(pick([0, 100, 400, 900])),
        }
    }

    pub(crate) fn stops(&self) -> impl Iterator<Item = Stop> {
        let stops = |(line, Line { stations, .. }): (usize, &Line)| {
            (0..stations.len()).map(move |position| Stop { line, position })
        };
        self.lines.iter().enumerate().flat_map(stops)
    }

    pub(crate) fn station(&self, stop: Stop) -> &Station {
        &self.lines[stop.line].stations[stop.position]
    }

    pub(crate) fn queue(&self, stop: Stop) -> Option<Queue> {
        self.station(stop).queue()
    }

    /// `None` unless it is the last of its line.
    pub(crate) fn sink(&self, stop: Stop) -> Option<Sink> {
        let line = &self.lines[stop.line];
        (stop.position + 1 == line.stations.len()).then_some(line.sink)
    }

    /// Every queue, those for dead letters too.
    pub(crate) fn queues(&self) -> impl Iterator<Item = Place> {
        self.stops().flat_map(|stop| {
            let dead_letters = self.station(stop).has_dead_letter_queue.then_some(Place::DeadLetters(stop));
            self.queue(stop).map(|_| Place::Queue(stop)).into_iter().chain(dead_letters)
        })
    }
}

impl Line {
    fn random() -> Self {
        let (is_fifo, length) = (one_in(3), fastrand::usize(1..=3));
        let mut stations = Vec::<Station>::new();
        for position in 0..length {
            let may_be_rule = !is_fifo && stations.last().is_none_or(|last| last.queue().is_some());
            let kind = match may_be_rule && one_in(2) {
                true => Kind::Rule(Rule::random()),
                false => Kind::Queue(Queue::random(is_fifo, position + 1 < length)),
            };
            let stops = one_in(3).then(|| fastrand::u8(..COLOURS));
            stations.push(Station { kind, stops, has_dead_letter_queue: !one_in(3) });
        }
        let last = &mut stations[length - 1];
        let mapping = Sink::Mapping { reports_failures: fastrand::bool() };
        let sink =
            last.queue().map_or(Sink::Function, |_| pick([Sink::Clients, Sink::Clients, Sink::Function, mapping]));
        last.stops.take_if(|_| sink == Sink::Clients);
        Self { is_fifo, groups: if is_fifo { pick([1, 2, 6]) } else { pick([0, 0, 3]) }, stations, sink }
    }

    pub fn starts_at_rule(&self) -> bool {
        self.stations[0].queue().is_none()
    }

    pub fn is_enriched(&self) -> bool {
        self.stations.iter().filter_map(Station::queue).any(|queue| queue.is_enriched)
    }
}

impl Station {
    pub fn queue(&self) -> Option<Queue> {
        if let Kind::Queue(queue) = self.kind { Some(queue) } else { None }
    }
}

impl Queue {
    fn random(is_fifo: bool, leads_on: bool) -> Self {
        Self {
            visibility_seconds: pick([1, 4, 20]),
            delay_seconds: pick([0, 0, 0, 3]),
            retention: if one_in(8) { Duration::from_secs(pick([60, 300])) } else { RETENTION_DEFAULT },
            max_receives: fastrand::u32(1..=3),
            batch_size: pick([1, 3, 10]),
            window_seconds: if is_fifo { 0 } else { pick([0, 0, 2]) },
            is_enriched: leads_on && !is_fifo && one_in(6),
        }
    }
}

impl Rule {
    fn random() -> Self {
        Self {
            retries: pick([0, 2, 185]),
            function_retries: fastrand::u32(..=2),
            maximum_age: Duration::from_secs(pick([60, 3600])),
        }
    }
}
