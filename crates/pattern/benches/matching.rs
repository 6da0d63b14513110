//! Events a second on one core: scanning 1 KiB events alone, then scanning and matching them against many rules.

use std::hint::black_box;
use std::time::Instant;

use queuebridge_pattern::{Buffer, Document, Index, Pattern, Value};

const EVENT_BYTES: usize = 1024;
const EVENTS: usize = 10_000;
/// The fastest round counts, since other work on the machine only ever slows one.
const ROUNDS: usize = 50;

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
    let start = Instant::now();
    events.iter().fold(Buffer::default(), |buffer, event| {
        let document = Document::parse_in(event, buffer).expect("the event is JSON");
        work(black_box(document.root()));
        document.into_buffer()
    });
    events.len() as f64 / start.elapsed().as_secs_f64()
}

/// An index of `rules` rules, and events spread evenly over them.
fn workload(rules: usize) -> (Index<usize>, Vec<String>) {
    let (mut index, start) = (Index::new(), Instant::now());
    for n in 0..rules {
        index.insert(n, pattern(n));
    }
    println!("{rules} rules: {:.1?} to parse and insert each", start.elapsed() / rules as u32);
    let mut rng = fastrand::Rng::with_seed(1);
    (index, (0..EVENTS).map(|_| event(rng.usize(..rules))).collect())
}

fn main() {
    let (few, many) = (workload(300), workload(10_000));
    let matching = |(index, events): &(Index<usize>, Vec<String>)| {
        events_a_second(events, |event| assert_eq!(index.matches(event).len(), 1))
    };
    // The three take turns, so that a busy spell slows them alike.
    let [scan, few, many] = (0..ROUNDS).fold([0.0f64; 3], |[scan, at_few, at_many], _| {
        [scan.max(events_a_second(&few.1, |_| {})), at_few.max(matching(&few)), at_many.max(matching(&many))]
    });
    println!("scan alone:   {scan:>8.0} events/s");
    println!("300 rules:    {few:>8.0} events/s, {:.2} times the cost of the scan", scan / few);
    println!("10,000 rules: {many:>8.0} events/s, {:.2} times the cost of 300", few / many);
}
