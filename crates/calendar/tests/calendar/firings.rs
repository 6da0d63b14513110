use jiff::Timestamp;
use queuebridge_calendar::Schedule;

use crate::{LOS_ANGELES, UTC, schedule, utc};

/// The first firings, as UTC times separated by spaces.
fn firings(schedule: &Schedule, count: usize) -> String {
    let times = std::iter::successors(schedule.first(), |&time| schedule.next_after(time));
    times.take(count).map(|time| time.strftime("%FT%R").to_string()).collect::<Vec<_>>().join(" ")
}

#[test]
fn cron_forms() {
    // 1 January 2027 is a Friday.
    for (fields, expected) in [
        ("5,35 14 * * ? *", "2027-01-01T14:05 2027-01-01T14:35 2027-01-02T14:05"),
        ("50/5 0 * * ? *", "2027-01-01T00:50 2027-01-01T00:55 2027-01-02T00:50"),
        ("0 21-2/2 * * ? *", "2027-01-01T01:00 2027-01-01T21:00 2027-01-01T23:00"),
        ("0 9 ? * SAT-MON *", "2027-01-02T09:00 2027-01-03T09:00 2027-01-04T09:00"),
        ("0 9 ? * 1 *", "2027-01-03T09:00 2027-01-10T09:00 2027-01-17T09:00"),
        ("0 9 ? * L *", "2027-01-02T09:00 2027-01-09T09:00 2027-01-16T09:00"),
        ("0 9 ? * 6L *", "2027-01-29T09:00 2027-02-26T09:00 2027-03-26T09:00"),
        ("0 9 ? * 3#2 *", "2027-01-12T09:00 2027-02-09T09:00 2027-03-09T09:00"),
        ("0 9 ? * FRI#5 *", "2027-01-29T09:00 2027-04-30T09:00 2027-07-30T09:00"),
        ("0 9 L 2 ? *", "2027-02-28T09:00 2028-02-29T09:00 2029-02-28T09:00"),
        ("0 9 L-2 * ? *", "2027-01-29T09:00 2027-02-26T09:00 2027-03-29T09:00"),
        ("0 9 LW * ? *", "2027-01-29T09:00 2027-02-26T09:00 2027-03-31T09:00"),
        ("0 9 3W 1,2,4 ? *", "2027-01-04T09:00 2027-02-03T09:00 2027-04-02T09:00"),
        ("0 9 1W MAY ? 2027", "2027-05-03T09:00"),
        ("0 9 31W * ? *", "2027-01-29T09:00 2027-03-31T09:00 2027-05-31T09:00"),
        ("0 9 29 2 ? 2096-2108", "2096-02-29T09:00 2104-02-29T09:00 2108-02-29T09:00"),
        ("59 23 31 DEC ? 2199", "2199-12-31T23:59"),
        ("* * 30 2 ? *", ""),
        ("15 10 ? * 6L 2002-2005", ""),
    ] {
        let schedule = schedule(&format!("cron({fields})"), UTC, utc("2027-01-01T00:00"));
        assert_eq!(firings(&schedule, 3), expected, "{fields}");
    }
}

#[test]
fn when_the_clocks_change() {
    // Los Angeles skips 2:00 to 2:59 on 14 March 2027, and repeats 1:00 to 1:59 on 7 November.
    for (expression, anchor, expected) in [
        ("cron(30 2 * * ? *)", "2027-03-13T00:00", "2027-03-13T10:30 2027-03-15T09:30 2027-03-16T09:30"),
        ("cron(30 1 * * ? *)", "2027-11-06T00:00", "2027-11-06T08:30 2027-11-07T08:30 2027-11-08T09:30"),
        ("cron(0/30 * * * ? *)", "2027-11-07T08:00", "2027-11-07T08:00 2027-11-07T08:30 2027-11-07T10:00"),
        ("cron(* 2 ? 3 1#2 *)", "2027-01-01T00:00", ""),
        ("rate(1 day)", "2027-03-13T12:00", "2027-03-13T12:00 2027-03-14T12:00 2027-03-15T12:00"),
        ("at(2027-03-14T02:30:00)", "2027-01-01T00:00", "2027-03-14T10:30"),
        ("at(2027-11-07T01:30:00)", "2027-01-01T00:00", "2027-11-07T08:30"),
    ] {
        assert_eq!(firings(&schedule(expression, LOS_ANGELES, utc(anchor)), 3), expected, "{expression}");
    }
}

#[test]
fn a_rate_keeps_its_phase_over_a_gap() {
    let schedule = schedule("rate(5 minutes)", UTC, utc("2027-01-01T00:01:07.5"));
    assert_eq!(schedule.next_after(utc("2020-01-01T00:00")), Some(utc("2027-01-01T00:01:07.5")));
    assert_eq!(schedule.next_after(utc("2031-06-01T12:01:07.4")), Some(utc("2031-06-01T12:01:07.5")));
    assert_eq!(schedule.next_after(utc("2031-06-01T12:01:07.5")), Some(utc("2031-06-01T12:06:07.5")));
    assert_eq!(schedule.next_after(Timestamp::MAX), None);
}

#[test]
fn a_rate_past_the_end_of_time_fires_only_at_its_anchor() {
    assert_eq!(firings(&schedule("rate(4294967295 days)", UTC, utc("2027-01-01T00:00")), 2), "2027-01-01T00:00");
}

#[test]
fn start_and_end_are_inclusive_and_do_not_bind_at() {
    for (expression, expected) in [
        ("rate(1 hour)", "2027-02-01T10:30 2027-02-01T11:30 2027-02-01T12:30"),
        ("cron(30 * * * ? *)", "2027-02-01T10:30 2027-02-01T11:30 2027-02-01T12:30"),
        ("cron(0 * * * ? *)", "2027-02-01T11:00 2027-02-01T12:00"),
        ("at(2028-01-01T00:00:00)", "2028-01-01T00:00"),
        ("at(2022-12-31T23:59:59)", "2022-12-31T23:59"),
    ] {
        let (start, end) = (Some(utc("2027-02-01T10:30")), Some(utc("2027-02-01T12:30")));
        let bounded = Schedule { start, end, ..schedule(expression, UTC, utc("2027-01-01T00:07")) };
        assert_eq!(firings(&bounded, 9), expected, "{expression}");
    }
}
