//! Outages and rollbacks of the database. `QUEUEBRIDGE_TEST_POSTGRES` is the URL of a throw-away server, without
//! options; `cargo xtask test` starts one.

use std::env;
use std::io::Write;
use std::sync::Arc;

use queuebridge_store::{CommitError, Location, Roster, Store, open};
use tokio_postgres::{NoTls, SimpleQueryMessage};

use crate::{FORMAT, assert_refused, get, put};

pub struct Database {
    server_url: String,
    name: String,
    url: String,
}

pub fn new_database() -> Option<(Database, Location)> {
    let Ok(server_url) = env::var("QUEUEBRIDGE_TEST_POSTGRES") else {
        assert!(env::var("CI").as_deref() != Ok("true"), "CI must set QUEUEBRIDGE_TEST_POSTGRES");
        // Unlike `eprintln!`, this is shown for a test that passes.
        std::io::stderr().write_all(b"SKIPPED a PostgreSQL test: QUEUEBRIDGE_TEST_POSTGRES is not set\n").unwrap();
        return None;
    };
    let name = format!("store_{:x}", fastrand::u64(..));
    run(&server_url, &format!("CREATE DATABASE {name}"));
    let url = format!("{server_url}?dbname={name}");
    Some((Database { server_url, name, url: url.clone() }, Location::Postgres(url)))
}

/// Returns the first value that the statements yield.
fn run(url: &str, sql: &str) -> Option<String> {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
        let (client, connection) = tokio_postgres::connect(url, NoTls).await.unwrap();
        tokio::spawn(connection);
        client.simple_query(sql).await.unwrap().iter().find_map(|message| match message {
            SimpleQueryMessage::Row(row) => row.get(0).map(str::to_owned),
            _ => None,
        })
    })
}

impl Database {
    fn alter(&self, change: &str) {
        run(&self.server_url, &format!("ALTER DATABASE {} {change}", self.name));
    }

    fn cut_connections(&self) {
        let sql =
            format!("SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE datname = '{}'", self.name);
        run(&self.server_url, &sql);
    }
}

#[test]
fn recovers_after_the_database_was_away() {
    let Some((database, location)) = new_database() else { return };
    let store = open(&location, FORMAT).unwrap();
    let space = store.acquire(1).unwrap();
    space.commit(vec![put("key", "before")]).unwrap();
    assert_eq!(get(&*space, "key").unwrap(), "before");

    database.alter("ALLOW_CONNECTIONS false");
    database.cut_connections();
    assert!(matches!(space.commit(vec![put("key", "during")]), Err(CommitError::Unknown(_))));
    assert_refused(store.acquire(1), "not currently accepting connections");

    database.alter("ALLOW_CONNECTIONS true");
    assert!(matches!(space.commit(vec![put("key", "in doubt")]), Err(CommitError::Unknown(_))));
    let space = store.acquire(1).unwrap();
    assert_eq!(get(&*space, "key").unwrap(), "before");
    space.commit(vec![put("key", "after")]).unwrap();
}

fn enrol(location: &Location, seat: &str) -> (Arc<dyn Store>, Roster) {
    let store = open(location, FORMAT).unwrap();
    let roster = store.roster().unwrap();
    roster.enrol(seat, "").unwrap();
    (store, roster)
}

#[test]
fn nodes_that_start_together_share_one_schema_and_get_distinct_numbers() {
    let Some((_database, location)) = new_database() else { return };
    let location = &location;
    let nodes = std::thread::scope(|scope| {
        ["a", "b", "c", "d"].map(|seat| scope.spawn(move || enrol(location, seat))).map(|node| node.join().unwrap())
    });
    let numbers: Vec<_> = nodes[0].1.census().unwrap().members.iter().map(|member| member.number).collect();
    assert_eq!(numbers, [1, 2, 3, 4]);
}

#[test]
fn a_space_changes_hands_only_when_it_is_handed_over_or_its_owner_is_struck_off() {
    let Some((database, location)) = new_database() else { return };
    let [(first, first_roster), (second, second_roster), (third, _)] =
        ["a", "b", "c"].map(|seat| enrol(&location, seat));
    let stale = first.acquire(1).unwrap();
    second_roster.strike_expired().unwrap();
    assert_refused(second.acquire(1), "in use by another server");

    run(&database.url, "UPDATE queuebridge_nodes SET expires = now() WHERE seat = 'a'");
    second_roster.strike_expired().unwrap();
    second.acquire(1).unwrap().commit(vec![put("key", "value")]).unwrap();
    assert!(matches!(stale.commit(vec![put("key", "stale")]), Err(CommitError::Fenced)));
    assert!(!first_roster.renew("").unwrap());
    assert_refused(first.acquire(1), "in use by another server");

    first_roster.enrol("a", "").unwrap();
    second_roster.hand_over(1, Some(first_roster.own_id())).unwrap();
    assert_refused(third.acquire(1), "in use by another server");
    assert_eq!(get(&*first.acquire(1).unwrap(), "key").unwrap(), "value");
}

#[test]
fn the_format_does_not_rise_under_a_running_node() {
    let Some((_database, location)) = new_database() else { return };
    let (_, roster) = enrol(&location, "a");
    assert_refused(open(&location, FORMAT + 1), "Stop them all");
    roster.leave().unwrap();
    open(&location, FORMAT + 1).unwrap();
    assert_refused(roster.enrol("a", ""), "upgrade queuebridge");
}

#[test]
fn a_database_that_went_backwards_is_reported() {
    let Some((database, location)) = new_database() else { return };
    let store = open(&location, FORMAT).unwrap();
    let space = store.acquire(1).unwrap();
    space.commit(vec![put("key", "value")]).unwrap();
    run(&database.url, "UPDATE queuebridge_spaces SET commits = commits - 1; DELETE FROM queuebridge_records");
    let Err(CommitError::Fatal(error)) = space.commit(vec![put("key", "later")]) else { panic!("should be fatal") };
    assert_refused::<()>(Err(error), "went backwards");
    for _ in 0..2 {
        assert_refused(store.acquire(1), "went backwards");
        assert_refused(store.roster().unwrap().census(), "went backwards");
    }
}

#[test]
fn a_commit_that_was_only_read_may_vanish_but_not_one_that_a_renewal_has_seen() {
    let Some((database, location)) = new_database() else { return };
    let (store, roster) = enrol(&location, "a");
    store.acquire(1).unwrap();
    let add_commits = |count| run(&database.url, &format!("UPDATE queuebridge_spaces SET commits = commits + {count}"));
    add_commits(1);
    roster.census().unwrap();
    add_commits(-1);
    roster.census().unwrap();

    add_commits(1);
    assert!(roster.renew("").unwrap());
    add_commits(-1);
    assert_refused(roster.census(), "went backwards");
}

#[test]
fn no_read_uses_a_connection_from_before_another_has_failed() {
    let Some((database, location)) = new_database() else { return };
    let space = open(&location, FORMAT).unwrap().acquire(1).unwrap();
    space.commit(vec![put("key", "old primary")]).unwrap();
    assert_eq!(get(&*space, "key").unwrap(), "old primary");

    // New sessions find other rows, as they do after a promotion, and the old ones can no longer commit.
    let promote = "CREATE SCHEMA promoted;
        CREATE TABLE promoted.queuebridge_records AS SELECT space, key, 'new primary'::bytea AS value FROM queuebridge_records;
        ALTER TABLE queuebridge_spaces ADD CHECK (false) NOT VALID";
    run(&database.url, promote);
    database.alter("SET search_path = promoted");
    assert!(matches!(space.commit(vec![put("key", "lost")]), Err(CommitError::Unknown(_))));
    assert_eq!(get(&*space, "key").unwrap(), "new primary");
}

#[test]
fn commits_are_synchronous_whatever_the_database_default() {
    let Some((database, location)) = new_database() else { return };
    database.alter("SET synchronous_commit = off");
    let space = open(&location, FORMAT).unwrap().acquire(1).unwrap();
    run(&database.url, "ALTER TABLE queuebridge_records ADD level text DEFAULT current_setting('synchronous_commit')");
    space.commit(vec![put("key", "value")]).unwrap();
    assert_eq!(run(&database.url, "SELECT level FROM queuebridge_records").unwrap(), "on");
}

#[test]
fn no_time_limit_of_the_database_cuts_a_wait_for_a_lock() {
    let Some((database, location)) = new_database() else { return };
    database.alter("SET lock_timeout = '20s'");
    let space = open(&location, FORMAT).unwrap().acquire(1).unwrap();
    run(&database.url, "ALTER TABLE queuebridge_records ADD wait text DEFAULT current_setting('lock_timeout')");
    space.commit(vec![put("key", "value")]).unwrap();
    assert_eq!(run(&database.url, "SELECT wait FROM queuebridge_records").unwrap(), "0");
}

#[test]
fn a_url_that_cannot_work_is_refused_before_connecting() {
    let open_with = |option| open(&Location::Postgres(format!("postgres://127.0.0.1:0/queues?{option}")), FORMAT);
    assert_refused(open_with("sslmode=allow"), "sslmode must be");
    assert_refused(open_with("sslmode=require&sslrootcert=system"), "needs sslmode=verify-full");
    assert_refused(open_with("sslmode=verify-ca&sslrootcert=absent.pem"), "sslrootcert absent.pem");
    assert_refused(open_with("colour=blue"), "unknown option `colour`");
}
