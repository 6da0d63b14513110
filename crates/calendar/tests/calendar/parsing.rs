use jiff::Timestamp;
use proptest::prelude::*;
use proptest::sample::select;
use queuebridge_calendar::{Dialect, Expression, ParseError, Schedule};

const DIALECTS: [Dialect; 2] = [Dialect::Rule, Dialect::Scheduler];

#[test]
fn both_dialects_accept() {
    let rates = ["rate(1 minute)", "rate(10 minutes)", "rate(1 hour)", "rate(400 days)"].map(String::from);
    let crons = [
        "0 2 ? * SAT *",
        "5,35 14 * * ? *",
        "15 10 ? * 6L 2002-2005",
        "* * ? * SAT#3 *",
        "0/5 5 ? JAN 1-5 2022",
        "0/30 20-2 ? * mon-fri *",
        "0-15/1 8-8 ? * 2,3,4,5,6,7 *",
        "1-31/30 1-1 ? * 1,7 *",
        "*/15 * * * ? *",
        "0-59/10 0-23/2 ? * * *",
        "0 8 1 JUL ? 1970,2199",
    ];
    for text in rates.into_iter().chain(crons.map(|fields| format!("cron({fields})"))) {
        for dialect in DIALECTS {
            assert_eq!(Expression::parse(&text, dialect).err(), None, "{text}");
        }
    }
}

#[test]
fn both_dialects_refuse() {
    let assert_refused = |text: &str, error| {
        for dialect in DIALECTS {
            assert_eq!(Expression::parse(text, dialect), Err(error), "{text}");
        }
    };
    for text in ["", " rate(10 minutes)", "rate(10 minutes) ", "RATE(1 day)", "cron(* * * * ? *"] {
        assert_refused(text, ParseError::Form);
    }
    for rate in ["", "10", "10 seconds", "10 years", "10 minutess", "10 MINUTES", " 10 minutes "] {
        assert_refused(&format!("rate({rate})"), ParseError::Rate);
    }
    for value in ["foo", "0", "-10", "+10", "1.5", "99999999999"] {
        assert_refused(&format!("rate({value} minutes)"), ParseError::Rate);
    }
    for fields in ["", "INVALID", "0 0 * * ? * *", "0  0 * * ? *"] {
        assert_refused(&format!("cron({fields})"), ParseError::FieldCount);
    }
    for fields in ["0 1 * * * *", "7 20 * * NOT *", "0 1 ? * ? *"] {
        assert_refused(&format!("cron({fields})"), ParseError::DayFields);
    }
    for (field, template, values) in [
        ("minutes", "_ 8 1 * ? *", &["71", "60", "?", "1,", "1-", "*/0", "1/2/3"][..]),
        ("hours", "0 _ ? * MON-FRI *", &["dummy", "24"]),
        ("day-of-month", "0 0 _ * ? *", &["0", "32", "W", "32W", "1,3W", "1,L", "L-31"]),
        ("month", "0 0 1 _ ? *", &["0", "13", "JANUARY"]),
        ("day-of-week", "0 0 ? * _ *", &["0", "8", "1/2", "3#1,6#3", "3#0", "3#6", "8L", "1,6L"]),
        ("year", "0 0 1 * ? _", &["1969", "2200", "2030-2020"]),
    ] {
        for value in values {
            assert_refused(&format!("cron({})", template.replace('_', value)), ParseError::Field(field));
        }
    }
}

#[test]
fn only_the_scheduler_accepts() {
    for (text, error) in [
        ("rate(1 minutes)", ParseError::Plural),
        ("rate(1 days)", ParseError::Plural),
        ("rate(10 hour)", ParseError::Plural),
        ("cron(0 8 * * ?)", ParseError::FieldCount),
        ("at(2022-12-31T23:59:59)", ParseError::Form),
    ] {
        assert_eq!(Expression::parse(text, Dialect::Rule), Err(error), "{text}");
        assert!(Expression::parse(text, Dialect::Scheduler).is_ok(), "{text}");
    }
}

#[test]
fn at_takes_one_shape_and_real_dates() {
    for time in
        ["2021-12-31T23:59:59Z", "2021-12-31", "2021-12-31 23:59:59", "2027-02-29T00:00:00", "2027-01-01T00:00:60"]
    {
        assert_eq!(Expression::parse(&format!("at({time})"), Dialect::Scheduler), Err(ParseError::At), "{time}");
    }
}

#[test]
fn refusals_use_each_services_words() {
    assert_eq!(Dialect::Rule.refusal("cron()"), "Parameter ScheduleExpression is not valid.");
    assert_eq!(Dialect::Scheduler.refusal("cron()"), "Invalid Schedule Expression cron().");
}

proptest! {
    #[test]
    fn an_odd_field_is_refused_or_fires_in_the_future(
        position in 0..6usize,
        pieces in prop::collection::vec(select(&["*", "?", ",", "-", "/", "#", "L", "W", "0", "1", "7", "31", "2199", "32767", "é"][..]), 0..5),
        time in select(vec![Timestamp::MIN, Timestamp::UNIX_EPOCH, Timestamp::MAX]),
    ) {
        let mut fields = ["0", "0", if position == 4 { "?" } else { "*" }, "*", "?", "*"];
        let odd = pieces.concat();
        fields[position] = &odd;
        if let Ok(expression) = Expression::parse(&format!("cron({})", fields.join(" ")), Dialect::Rule) {
            prop_assert!(Schedule::new(expression, time).next_after(time).is_none_or(|next| next > time));
        }
    }
}
