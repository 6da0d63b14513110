//! Events a second on one core: scanning 1 KiB events alone, then scanning and matching them against many rules.

use std::hint::black_box;
use std::time::Instant;

use queuebridge_pattern::{Buffer, Document, Index, Pattern, Value};

const EVENT_BYTES: usize = 1024;
const EVENTS: usize = 10_000;
/// The fastest round counts, since other work on the machine only ever slows one.
const ROUNDS: usize = 30;

/// Every rule has the same source, and uses one of ten kinds of match on the detail.
fn pattern(n: usize) -> Pattern {
    let detail = match n % 10 {
        0 => format!(r#""sku": ["sku-{n}"]"#),
        1 => format!(r#""key": [{{"prefix": "/{n}/"}}]"#),
        2 => format!(r#""key": [{{"suffix": "-{n}.png"}}]"#),
        3 => format!(r#""sku": [{{"equals-ignore-case": "SKU-{n}"}}]"#),
        4 => format!(r#""total": [{{"numeric": [">=", {}, "<", {}]}}]"#, n * 10, n * 10 + 9),
        5 => format!(r#""key": [{{"wildcard": "/{n}/*/photo-*.png"}}]"#),
        6 => format!(r#""key": [{{"wildcard": "*/t{n}/*"}}]"#),
        7 => format!(r#""client": [{{"cidr": "10.{}.{}.0/24"}}]"#, n / 256, n % 256),
        8 => format!(
            r#""state": [{{"anything-but": "void"}}], "to": {{"zone": ["z{n}"], "box": [{{"exists": false}}]}}"#
        ),
        _ => format!(r#""$or": [{{"sku": ["old-{n}"]}}, {{"tags": ["tag-{n}"]}}]"#),
    };
    Pattern::parse(&format!(r#"{{"source": ["shop"], "detail": {{{detail}}}}}"#)).expect("the pattern is valid")
}

/// An event that rule `n` alone matches, filled up with small values, which cost the most to scan.
fn event(n: usize) -> String {
    let mut event = format!(
        concat!(
            r#"{{"version":"0","id":"6a7e8feb-b491-4cf7-a9f1-{n:012}","detail-type":"order","source":"shop","#,
            r#""account":"000000000000","time":"2027-01-01T00:00:00Z","region":"us-east-1","resources":[],"#,
            r#""detail":{{"sku":"sku-{n}","key":"/{n}/t{n}/photo-{n}.png","total":{}.25,"client":"10.{}.{}.7","#,
            r#""state":"open","to":{{"zone":"z{n}"}},"tags":["new","tag-{n}"],"lines":["#
        ),
        n * 10 + 5,
        n / 256,
        n % 256,
        n = n
    );
    let line = r#"{"item":"a-1042","title":"Plain cotton shirt, blue","count":2,"price":19.99},"#;
    while event.len() + line.len() + 20 < EVENT_BYTES {
        event.push_str(line);
    }
    event.pop();
    event.push_str(r#"],"note":""#);
    format!("{event:x<0$}\"}}}}", EVENT_BYTES - 3)
}

fn events_a_second(events: &[String], work: impl Fn(Value<'_>)) -> f64 {
    let round = |_| {
        let start = Instant::now();
        events.iter().fold(Buffer::default(), |buffer, event| {
            let document = Document::parse_in(event, buffer).expect("the event is JSON");
            work(black_box(document.root()));
            document.into_buffer()
        });
        events.len() as f64 / start.elapsed().as_secs_f64()
    };
    (0..ROUNDS).map(round).fold(0.0, f64::max)
}

fn main() {
    let mut rng = fastrand::Rng::with_seed(1);
    for rules in [300, 10_000] {
        let (mut index, start) = (Index::new(), Instant::now());
        for n in 0..rules {
            index.insert(n, pattern(n));
        }
        let insert = start.elapsed() / rules as u32;
        let events: Vec<_> = (0..EVENTS).map(|_| event(rng.usize(..rules))).collect();
        let scanned = events_a_second(&events, |_| {});
        let matched = events_a_second(&events, |event| assert_eq!(index.matches(event).len(), 1));
        println!(
            "{rules:>6} rules: scan {scanned:>8.0} events/s, scan and match {matched:>8.0} events/s \
             ({:.2} times the scan), {insert:.1?} to parse and insert a rule",
            scanned / matched
        );
    }
}
