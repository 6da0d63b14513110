//! What the model does not state: waiting, fairness, cost and disk use.

use std::time::Duration;

use queuebridge_shard::*;

use crate::sim::*;

fn with_queue(fifo: bool) -> (Sim, QueueAddress) {
    let mut sim = Sim::new(0, Limits { window: 256, cache_bytes: 1 << 20, ..Limits::default() });
    let queue = sim.create(HOME, 1, settings(fifo));
    (sim, queue)
}

/// Sends `count` messages in batches of ten. Each body is its group and its number.
fn fill(sim: &mut Sim, queue: QueueAddress, count: usize, group: impl Fn(usize) -> Option<String>) {
    for first in (0..count).step_by(10) {
        let message = |number| {
            let group = group(number);
            sim.message(&format!("{} {number:0100}", group.as_deref().unwrap_or("none")), group.as_deref())
        };
        let batch = (first..count.min(first + 10)).map(message).collect();
        sim.call(queue.shard, Command::Send(queue.id, batch));
    }
}

fn named(group: &str) -> impl Fn(usize) -> Option<String> {
    move |_| Some(group.into())
}

#[test]
fn a_waiting_poll_shares_the_commit_of_the_send_and_a_cancelled_one_takes_nothing() {
    let (mut sim, queue) = with_queue(false);
    let [gone, waiting] =
        [(); 2].map(|()| sim.submit(HOME, Command::Receive(queue.id, Receive { wait: true, ..receive(10, 30) })));
    sim.settle(HOME);
    assert_eq!(sim.node(HOME).shard.deadline(), None);
    assert!(sim.node(HOME).shard.cancel(queue.id, gone));
    fill(&mut sim, queue, 3, |_| None);
    assert!(sim.reply(HOME, gone).is_none());
    assert!(matches!(sim.reply(HOME, waiting), Some(Reply::Received(messages)) if messages.len() == 3));
}

#[test]
fn a_blocked_fifo_group_does_not_hide_the_groups_behind_it() {
    let (mut sim, queue) = with_queue(true);
    fill(&mut sim, queue, 20_000, named("blocked"));
    fill(&mut sim, queue, 5, named("other"));
    let first = sim.receive(queue, receive(1, 600));
    sim.crash(HOME);
    let others = sim.drain(queue);
    assert!(others.len() == 5 && bodies(&others).iter().all(|body| body.starts_with("other")));
    sim.delete(queue, &first);
    let rest = sim.drain(queue);
    assert!(rest.len() == 19_999 && bodies(&rest).is_sorted());
}

#[test]
fn a_quiet_tenant_is_served_ahead_of_a_noisy_backlog() {
    for quiet in [Some("quiet".to_owned()), None] {
        let (mut sim, queue) = with_queue(false);
        fill(&mut sim, queue, 20_000, named("noisy"));
        for restart in [false, true] {
            (0..4).for_each(|_| drop(sim.receive(queue, receive(10, 600))));
            fill(&mut sim, queue, 1, |_| quiet.clone());
            if restart {
                sim.crash(HOME);
                sim.settle(HOME);
            }
            assert!(!body(&sim.receive(queue, receive(1, 600))[0]).starts_with("noisy"));
        }
    }
}

#[test]
fn the_quiet_depth_leaves_out_a_noisy_backlog_as_that_shrinks() {
    let (mut sim, queue) = with_queue(false);
    fill(&mut sim, queue, 3000, named("noisy"));
    assert_eq!(sim.depth(queue).quiet, None);
    sim.receive(queue, receive(10, 600));
    sim.advance(seconds(5));
    let (arrived, oldest) = (START + seconds(5), Some(START));
    fill(&mut sim, queue, 1, named("quiet"));
    assert_eq!(sim.depth(queue).quiet, Some(QuietDepth { visible: 1, in_flight: 0, oldest: Some(arrived) }));
    let quiet = Some(QuietDepth { visible: 0, in_flight: 1, oldest: Some(arrived) });
    (0..100).for_each(|_| drop(sim.receive(queue, receive(10, 600))));
    assert_eq!((sim.depth(queue).quiet, sim.depth(queue).oldest), (quiet, oldest));

    // Parked messages that leave are no longer taken off the count.
    let positions = sim.peek(queue, 3001)[2500..3000].iter().filter_map(|message| message.position).collect();
    let step = Step { source: Source::Outside, effects: Vec::new() };
    sim.call(HOME, Command::Extract { queue: queue.id, positions, step });
    fill(&mut sim, queue, 3, named("late"));
    assert_eq!(sim.depth(queue).in_quiet_groups().visible, 3);
}

#[test]
fn a_slow_tenant_with_few_messages_in_flight_does_not_take_the_last_consumer() {
    let (mut sim, queue) = with_queue(false);
    fill(&mut sim, queue, 100, named("slow"));
    sim.receive(queue, receive(1, 600));
    fill(&mut sim, queue, 20, named("quick"));
    for _ in 0..20 {
        let messages = sim.receive(queue, receive(1, 600));
        assert!(body(&messages[0]).starts_with("quick"));
        sim.delete(queue, &messages);
    }
}

#[test]
fn a_tenant_is_quiet_again_once_its_share_has_shrunk() {
    let (mut sim, queue) = with_queue(false);
    fill(&mut sim, queue, 2, named("early"));
    sim.receive(queue, receive(1, 600));
    fill(&mut sim, queue, 100, |_| None);
    assert!(bodies(&sim.receive(queue, receive(9, 600))).iter().all(|body| body.starts_with("none")));
    assert!(body(&sim.receive(queue, receive(1, 600))[0]).starts_with("early"));
}

#[test]
fn draining_reads_each_record_a_bounded_number_of_times() {
    for (fifo, groups) in [(false, 0), (false, 7), (false, 3000), (true, 1), (true, 7), (true, 300), (true, 3000)] {
        let (mut sim, queue) = with_queue(fifo);
        let mut rng = fastrand::Rng::with_seed(1);
        let group_of: Vec<_> = (0..30_000).map(|_| rng.choice(0..groups)).collect();
        fill(&mut sim, queue, group_of.len(), |number| group_of[number].map(|group| group.to_string()));
        assert_eq!(sim.drain(queue).len(), group_of.len());
        assert!(sim.records_read <= 3 * group_of.len(), "{} reads with {groups} groups", sim.records_read);
    }
}

#[test]
fn opening_reads_what_is_in_flight_and_not_the_backlog() {
    let (mut sim, queue) = with_queue(false);
    fill(&mut sim, queue, 20_000, |_| None);
    sim.receive(queue, receive(10, 600));
    let (disk, records) = (sim.node(HOME).disk.clone(), std::cell::Cell::new(0));
    let count = |request: &Read| Ok(read(&disk, request)).inspect(|found| records.set(records.get() + found.len()));
    Shard::open::<Corrupt>(HOME, Limits::default(), START, &count).unwrap();
    assert_eq!(records.get(), 3);
}

#[test]
fn survivors_do_not_pin_their_chunks() {
    let (mut sim, queue) = with_queue(false);
    fill(&mut sim, queue, 1000, |_| None);
    let (full, mut survivors) = (sim.disk_bytes(), Vec::new());
    for _ in 0..100 {
        let mut messages = sim.receive(queue, receive(10, 60));
        survivors.extend(messages.pop());
        sim.delete(queue, &messages);
    }
    sim.advance(seconds(60));
    assert!(sim.disk_bytes() < full / 5, "{} of {full} bytes are left", sim.disk_bytes());
    sim.crash(HOME);
    assert_eq!(bodies(&sim.drain(queue)), bodies(&survivors));
}

#[test]
fn expiry_purge_and_deletion_free_the_disk() {
    let ways: [fn(QueueId) -> Command; 3] = [
        |queue| Command::Configure(queue, QueueSettings { retention: seconds(60), ..settings(true) }),
        |queue| Command::Purge { queue, spacing: Duration::ZERO },
        Command::DeleteQueue,
    ];
    for way in ways {
        let (mut sim, queue) = with_queue(true);
        fill(&mut sim, queue, 15_000, |number| Some((number % 3).to_string()));
        sim.receive(queue, receive(10, 600));
        sim.call(HOME, way(queue.id));
        sim.crash(HOME);
        sim.advance(seconds(61));
        assert!(sim.disk_bytes() < 100, "{} bytes are left", sim.disk_bytes());
    }
}

#[test]
fn an_old_message_expires_behind_any_number_of_young_ones() {
    let (mut sim, queue) = with_queue(false);
    fill(&mut sim, queue, 5000, |_| None);
    let old = NewMessage { sent_at: START - settings(false).retention + seconds(60), ..sim.message("old", None) };
    sim.call(HOME, Command::Send(queue.id, vec![old]));
    sim.crash(HOME);
    sim.settle(HOME);
    sim.advance(seconds(70));
    assert_eq!(sim.depth(queue).visible, 5000);
}

#[test]
fn nothing_expires_while_retention_is_paused_even_after_a_crash() {
    let (mut sim, queue) = with_queue(false);
    fill(&mut sim, queue, 2, |_| None);
    let year = seconds(365 * 24 * 3600);
    sim.node(HOME).shard.pause_retention(START + year + seconds(3600));
    sim.advance(year);
    assert_eq!(sim.receive(queue, receive(1, 30)).len(), 1);
    sim.crash(HOME);
    assert_eq!(sim.receive(queue, receive(1, 30)).len(), 1);
    sim.advance(seconds(3601));
    assert_eq!(sim.depth(queue), Depth::default());
}

#[test]
fn a_receive_attempt_repeats_across_a_crash_until_a_message_is_touched() {
    let (mut sim, queue) = with_queue(true);
    fill(&mut sim, queue, 6, |number| Some((number % 2).to_string()));
    let hide = Hide::For { timeout: seconds(30), attempt: Some(DeduplicationKey::of("", "attempt")) };
    let attempt = Receive { hide, ..receive(10, 0) };
    let receipts = |messages: &[Received]| messages.iter().map(|message| message.receipt).collect::<Vec<_>>();
    let first = sim.receive(queue, attempt.clone());
    sim.advance(seconds(20));
    sim.crash(HOME);
    assert_eq!(receipts(&sim.receive(queue, attempt.clone())), receipts(&first));
    sim.advance(seconds(20));
    assert_eq!(sim.depth(queue).in_flight, 6);
    sim.delete(queue, &first[5..]);
    assert!(sim.receive(queue, attempt.clone()).is_empty());
    sim.crash(HOME);
    assert!(sim.receive(queue, attempt).is_empty());
}

#[test]
fn at_the_in_flight_limit_only_a_short_poll_of_a_standard_queue_is_refused() {
    for fifo in [false, true] {
        let mut sim = Sim::new(0, Limits { in_flight: 15, ..Limits::default() });
        let queue = sim.create(HOME, 1, settings(fifo));
        fill(&mut sim, queue, 30, |number| Some(number.to_string()));
        assert_eq!([(); 2].map(|()| sim.receive(queue, receive(10, 30)).len()), [10, 5]);
        match sim.call(HOME, Command::Receive(queue.id, receive(10, 30))) {
            Reply::Received(messages) => assert!(fifo && messages.is_empty()),
            other => assert!(!fifo && matches!(other, Reply::Refused(Refusal::OverLimit))),
        }
    }
}

#[test]
fn at_the_limit_on_deduplication_ids_fifo_sends_are_refused_until_some_are_forgotten() {
    let mut sim = Sim::new(0, Limits { deduplication_ids: 2, ..Limits::default() });
    let [first, second, standard] =
        [(1, true), (2, true), (3, false)].map(|(id, fifo)| sim.create(HOME, id, settings(fifo)));
    let mut number = 0;
    let mut takes = |sim: &mut Sim, queues: &[QueueAddress]| {
        let send = |queue: &QueueAddress| {
            number += 1;
            let deduplication = Some(DeduplicationKey::of("", &number.to_string()));
            let message = NewMessage { deduplication, ..sim.message("body", Some("group")) };
            !matches!(sim.call(HOME, Command::Send(queue.id, vec![message])), Reply::Refused(Refusal::TooManyIds))
        };
        queues.iter().map(send).collect::<Vec<_>>()
    };
    assert_eq!(takes(&mut sim, &[first, second, first, standard]), [true, true, false, true]);
    sim.crash(HOME);
    sim.settle(HOME);
    assert_eq!(takes(&mut sim, &[second]), [false]);
    sim.advance(seconds(360));
    assert_eq!(takes(&mut sim, &[first, second, first]), [true, true, false]);
    sim.call(HOME, Command::Purge { queue: first.id, spacing: Duration::ZERO });
    sim.call(HOME, Command::DeleteQueue(second.id));
    assert_eq!(takes(&mut sim, &[first; 3]), [true, true, false]);
}

#[test]
fn a_message_stays_when_its_dead_letter_queue_has_gone() {
    let (mut sim, queue) = with_queue(false);
    fill(&mut sim, queue, 1, |_| None);
    let dead_letter_queue = QueueAddress { shard: HOME, id: QueueId(9) };
    let redrive = Some(Redrive { max_receive_count: 1, dead_letter_queue, source_arn: "source".into(), through: None });
    sim.receive(queue, receive(1, 0));
    let poll = sim.submit(HOME, Command::Receive(queue.id, Receive { redrive, wait: true, ..receive(1, 30) }));
    sim.settle(HOME);
    assert!(matches!(sim.reply(HOME, poll), Some(Reply::Received(messages)) if messages[0].receipt.receive_count == 2));
}

#[test]
fn the_oldest_message_and_a_peek_cost_a_few_reads_at_any_backlog() {
    let (mut sim, queue) = with_queue(false);
    fill(&mut sim, queue, 10, |_| None);
    sim.advance(seconds(5));
    fill(&mut sim, queue, 20_000, |_| None);
    sim.crash(HOME);
    sim.settle(HOME);
    sim.records_read = 0;
    assert_eq!([(); 50].map(|()| sim.depth(queue).oldest), [Some(START); 50]);
    let peek = Peek { from: Position::default(), before: None, max: 10 };
    let Reply::Peeked(page) = sim.call(HOME, Command::Peek(queue.id, peek)) else { panic!() };
    assert!(page.messages.len() == 10 && sim.records_read < 40, "{} reads", sim.records_read);
    let positions = page.messages.iter().filter_map(|message| message.position).collect();
    let step = Step { source: Source::Outside, effects: Vec::new() };
    sim.call(HOME, Command::Extract { queue: queue.id, positions, step });
    assert_eq!(sim.depth(queue).oldest, Some(START + seconds(5)));
}

#[test]
fn peeks_and_upkeep_take_turns() {
    let (mut sim, queue) = with_queue(false);
    fill(&mut sim, queue, 30_000, |_| None);
    sim.now = sim.now + settings(false).retention + seconds(60);
    let peek = Peek { from: Position::default(), before: None, max: 1 };
    let peeks = [(); 4].map(|()| sim.submit(HOME, Command::Peek(queue.id, peek)));
    while sim.reply(HOME, peeks[3]).is_none() {
        sim.step_load(HOME);
        sim.commit(HOME);
    }
    assert!((1..27_000).contains(&sim.depth(queue).visible));
}

#[test]
fn a_dead_letter_is_as_old_as_its_arrival() {
    let (mut sim, queue) = with_queue(false);
    let dead_letter_queue = sim.create(HOME, 2, settings(false));
    fill(&mut sim, queue, 1, |_| None);
    let redrive = Some(Redrive { max_receive_count: 1, dead_letter_queue, source_arn: "source".into(), through: None });
    sim.receive(queue, receive(1, 5));
    sim.advance(seconds(5));
    sim.receive(queue, Receive { redrive, ..receive(1, 5) });
    assert_eq!(sim.depth(dead_letter_queue).oldest, Some(START + seconds(5)));
}

#[test]
fn a_newer_record_is_refused() {
    let error = decode::<u8>(&[2, 0]).unwrap_err().to_string();
    assert_eq!(error, "a stored record has version 2, which this queuebridge cannot read; upgrade it");
}
