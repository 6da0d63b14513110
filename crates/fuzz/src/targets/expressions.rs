//! The small languages: schedules, metric math, ARNs and policies.

use calendar::{Dialect, Expression, Schedule};
use engine::metrics::math::{Series, Sheet};
use engine::metrics::{Minute, Periods, Subject};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde_json::{Value, json};
use wire::Arn;
use wire::policy::{Attachment, Decision, Policy, Principal, Request};

use super::texts;

/// Scheduler takes all that a rule does, firings move on, and asking just before one finds that one.
pub fn schedule(input: &[Vec<u8>]) -> bool {
    let [text, zone, start] = texts(input);
    let parsed = Expression::parse(&text, Dialect::Scheduler);
    assert!(Expression::parse(&text, Dialect::Rule).map_or(true, |rule| Ok(rule) == parsed));
    let Ok(expression) = parsed else { return false };
    let start = Timestamp::from_second(start.parse().unwrap_or(0)).unwrap_or(Timestamp::MAX);
    let schedule = Schedule { zone: TimeZone::get(&zone).unwrap_or(TimeZone::UTC), ..Schedule::new(expression, start) };
    let firings: Vec<_> = std::iter::successors(schedule.first(), |last| schedule.next_after(*last)).take(4).collect();
    assert!(firings.is_sorted_by(|earlier, later| earlier < later), "{firings:?}");
    assert!(expression.is_one_time() || firings.iter().all(|firing| *firing >= start));
    for firing in firings.into_iter().skip(1) {
        assert_eq!(schedule.next_after(firing - jiff::SignedDuration::from_secs(1)), Some(firing));
    }
    true
}

/// A result has finite values, within the window.
pub fn math(input: &[Vec<u8>]) -> bool {
    let ([first, second], window) = (texts(input), Minute(100)..Minute(110));
    let mut sheet = Sheet::new(window.clone());
    for (id, seconds, points) in [("m1", 60, [(100, 0.0), (101, 3.0)]), ("m2", 60, [(101, -2.5), (109, 1e300)])] {
        let periods = Periods::new(window.start, seconds).expect("they are whole minutes");
        sheet.add_metric(id, Series { periods, points: points.map(|(minute, value)| (Minute(minute), value)).into() });
    }
    sheet.add_expression("e1", &first);
    sheet.add_expression("e2", &second);
    let Ok(series) = sheet.series("e1") else { return false };
    assert!(series.points.iter().all(|(minute, value)| window.contains(minute) && value.is_finite()));
    true
}

/// An ARN is written as it was read, and whatever takes one as a target takes only an ARN.
pub fn arn(input: &[Vec<u8>]) -> bool {
    let [text] = texts(input);
    let arn = text.parse::<Arn>().ok();
    assert!(arn.as_ref().is_none_or(|arn| arn.to_string() == text));
    assert!(engine::targets::Kind::parse(&text).map_or(true, |(target, _)| Some(target) == arn));
    _ = Subject::parse(&text);
    arn.is_some()
}

/// A policy allows nothing unless it says `Allow`, and a `Deny` of everything outweighs the rest.
pub fn policy(input: &[Vec<u8>]) -> bool {
    let [text, action, resource] = texts(input);
    let principal = Principal::Aws { account: "111111111111", arn: "arn:aws:iam::111111111111:role/reader" };
    let context = &[("aws:SourceArn", &*resource), ("aws:SecureTransport", "true")];
    let request = Request { principal, action: &action, resource: &resource, context };
    let deny = json!({"Effect": "Deny", "Action": "*", "Resource": "*"});
    let accepts = |attachment| {
        let Ok(policy) = Policy::parse(&text, attachment) else { return false };
        let mut tree: Value = text.parse().expect("a policy is JSON");
        let is_allowed = matches!(policy.evaluate(&request), Decision::Allow | Decision::Delegated);
        assert!(!is_allowed || tree.to_string().contains("\"Allow\""));
        if let (Attachment::Identity, Some(statements)) = (attachment, tree["Statement"].as_array_mut()) {
            statements.push(deny.clone());
            let denying = Policy::parse(&tree.to_string(), attachment).expect("one more statement does no harm");
            assert_eq!(denying.evaluate(&request), Decision::Deny);
        }
        true
    };
    accepts(Attachment::Identity) | accepts(Attachment::Resource)
}
