//! Random cron expressions, each built together with its meaning, against a search of every minute.

use jiff::civil::{Date, Weekday};
use jiff::{SignedDuration, Timestamp, ToSpan};
use proptest::prelude::*;
use proptest::sample::select;

use crate::{LORD_HOWE, LOS_ANGELES, SANTIAGO, UTC, schedule, utc};

const HORIZON_MINUTES: i64 = 32 * 24 * 60;

/// A field's text, and the values that it stands for.
fn field(min: i8, max: i8, max_step: usize) -> impl Strategy<Value = (String, Vec<i8>)> {
    let item = (min..=max, min..=max, 1..=max_step, 0..4).prop_map(move |(first, last, step, form)| {
        let mut round: Vec<i8> = (first..=max).chain(min..first).take_while(|&value| value != last).collect();
        round.push(last);
        let (text, values) = match form {
            0 => return (first.to_string(), vec![first]),
            1 if step > 1 => (first.to_string(), (first..=max).collect()),
            2 => (format!("{first}-{last}"), round),
            _ => ("*".to_owned(), (min..=max).collect()),
        };
        (if step > 1 { format!("{text}/{step}") } else { text }, values.into_iter().step_by(step).collect())
    });
    prop::collection::vec(item, 1..3).prop_map(|items| {
        let (texts, values): (Vec<_>, Vec<_>) = items.into_iter().unzip();
        (texts.join(","), values.concat())
    })
}

/// The two day fields, and every date around the searched years that they stand for.
fn days() -> impl Strategy<Value = (String, String, Vec<Date>)> {
    (field(1, 31, 4), field(1, 7, 1), 1..=31i8, 1..=7i8, 1..=5usize, 0..7usize).prop_map(
        |((of_month, days), (of_week, weekdays), day, weekday, nth, form)| {
            let number = |date: &Date| date.weekday().to_sunday_one_offset();
            let pick = |first: Date| -> Vec<Date> {
                let month = || first.series(1.day()).take(first.days_in_month() as usize);
                let same_weekday = month().filter(|date| number(date) == weekday);
                let working = month().filter(|date| !matches!(date.weekday(), Weekday::Saturday | Weekday::Sunday));
                match form {
                    0 => month().filter(|date| days.contains(&date.day())).collect(),
                    1 => month().last().into_iter().collect(),
                    2 if day > first.days_in_month() => Vec::new(),
                    2 => working.min_by_key(|date| (date.day() - day).abs()).into_iter().collect(),
                    3 => working.last().into_iter().collect(),
                    4 => month().filter(|date| weekdays.contains(&number(date))).collect(),
                    5 => same_weekday.last().into_iter().collect(),
                    _ => same_weekday.skip(nth - 1).take(1).collect(),
                }
            };
            let dates = Date::constant(2026, 12, 1).series(1.month()).take(28).flat_map(pick).collect();
            let texts = [of_month, "L".into(), format!("{day}W"), "LW".into(), of_week, format!("{weekday}L")];
            let text = texts.get(form).cloned().unwrap_or(format!("{weekday}#{nth}"));
            if form < 4 { (text, "?".into(), dates) } else { ("?".into(), text, dates) }
        },
    )
}

/// A zone and a time in 2027 or 2028, half of the time within two hours of a change of the clocks.
fn zone_and_time() -> impl Strategy<Value = (&'static str, Timestamp)> {
    let changes = [
        (LOS_ANGELES, "2027-03-14T10:00"),
        (LOS_ANGELES, "2027-11-07T09:00"),
        (LORD_HOWE, "2027-04-03T15:00"),
        (LORD_HOWE, "2027-10-02T15:30"),
        (SANTIAGO, "2027-04-04T03:00"),
        (SANTIAGO, "2027-09-05T04:00"),
    ];
    let anywhere = (select(vec![UTC, LOS_ANGELES, LORD_HOWE, SANTIAGO]), Just("2027-01-01T00:00"));
    prop_oneof![(select(changes.to_vec()), -7200..7200i64), (anywhere, 0..730 * 86_400i64)]
        .prop_map(|((zone, time), seconds)| (zone, utc(time) + SignedDuration::from_secs(seconds)))
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(128))]

    #[test]
    fn cron_agrees_with_a_search_of_every_minute(
        (minute_text, minutes) in field(0, 59, 20),
        (hour_text, hours) in field(0, 23, 2),
        (month_text, months) in field(1, 12, 2),
        (of_month, of_week, dates) in days(),
        (zone, after) in zone_and_time(),
    ) {
        let text = format!("cron({minute_text} {hour_text} {of_month} {month_text} {of_week} *)");
        let mut schedule = schedule(&text, zone, after);
        let minute = |offset: i64| Timestamp::from_second((after.as_second() / 60 + offset) * 60).unwrap();
        schedule.end = Some(minute(HORIZON_MINUTES));

        // Starts early, to know which times the clock has already shown once.
        let mut latest_shown = schedule.zone.to_datetime(minute(-120));
        let expected = (-119..=HORIZON_MINUTES).map(minute).find(|&time| {
            let local = schedule.zone.to_datetime(time);
            let is_new = local > latest_shown;
            latest_shown = latest_shown.max(local);
            is_new
                && time > after
                && months.contains(&local.month())
                && hours.contains(&local.hour())
                && minutes.contains(&local.minute())
                && dates.binary_search(&local.date()).is_ok()
        });
        prop_assert_eq!(schedule.next_after(after), expected, "{}", text);
    }
}
