"""Schedules through kill -9, on each durable store."""

import contextlib
import itertools
import json
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

from botocore.exceptions import BotoCoreError
from scheduler_support import DAY, HOUR, MINUTE, ROLE, World, at, stamp

from harness import depth, wait_until


def test_a_restart_repeats_no_firing_and_forgets_none(start_durable_server):
    world = World(start_durable_server("--test-clock"))
    world.go_to("2060-01-01T00:10:00Z")
    world.create("done", "at(2060-01-01T00:20:00)")
    world.create("later", "at(2060-01-01T01:20:00)")
    world.create("hourly", "cron(0 * * * ? *)", ClientToken="token")
    world.server.events.put_rule(Name="tick", ScheduleExpression="cron(30 * * * ? *)")
    target = {"Id": "queue", "Arn": world.arn, "RoleArn": ROLE, "Input": json.dumps("rule")}
    world.server.events.put_targets(Rule="tick", Targets=[target])
    for hour in (0, 1):
        world.advance(HOUR)
        world.server.restart()
        world.create("hourly", "cron(0 * * * ? *)", ClientToken="token")
        assert world.fired() == [f"2060-01-01T0{hour}:20:00Z", '"rule"', f"2060-01-01T0{hour + 1}:00:00Z"]


def test_what_fell_due_while_the_server_was_down_fires_once(start_durable_server):
    world = World(start_durable_server("--test-clock"))
    time = world.now() + timedelta(seconds=3)
    world.create("once", at(time), ActionAfterCompletion="DELETE")
    world.create("daily", "rate(1 day)", StartDate=time)
    world.server.kill()
    wait_until(lambda: datetime.now(UTC) > time)
    world.server.restart()
    assert world.fired() == [stamp(time)] * 2
    wait_until(lambda: world.names() == ["daily"])
    world.server.restart()
    world.advance(DAY + MINUTE)
    assert world.fired() == [stamp(time + DAY)]


def test_after_a_kill_amid_changes_exactly_the_schedules_that_exist_fire(start_durable_server):
    world = World(start_durable_server("--test-clock"))
    time, kept, deleted = world.now() + HOUR, [], []

    def churn(worker):
        with contextlib.suppress(BotoCoreError):
            for number in itertools.count():
                name = f"s{worker}-{number}"
                world.create(name, at(time), {"Input": name})
                if number % 2:
                    world.scheduler.delete_schedule(Name=name)
                (deleted if number % 2 else kept).append(name)

    with ThreadPoolExecutor(6) as pool:
        workers = pool.map(churn, range(6))
        try:
            wait_until(lambda: len(kept) >= 40)
        finally:
            world.server.kill()
        list(workers)
    world.server.restart()
    names = world.names()
    assert set(kept) <= set(names) and not set(deleted) & set(names)
    world.advance(DAY)
    assert sorted(world.fired()) == sorted(names)


def test_a_kill_while_many_fire_together_loses_and_repeats_none(start_durable_server):
    world = World(start_durable_server("--test-clock"))
    time, count = world.now() + HOUR, 600
    with ThreadPoolExecutor(8) as pool:
        list(
            pool.map(lambda number: world.create(f"s{number}", at(time), ActionAfterCompletion="DELETE"), range(count))
        )
        pool.submit(world.advance, HOUR)
        wait_until(lambda: depth(world.server.sqs, world.url))
        world.server.kill()
    world.server.restart()
    wait_until(lambda: world.names() == [])
    assert depth(world.server.sqs, world.url) == count


def test_a_create_that_is_retried_after_its_schedule_has_gone_and_a_crash_does_not_fire_again(start_durable_server):
    world = World(start_durable_server("--test-clock"))
    for token, firings in [("a", 1), ("b", 1), ("a", 0)]:
        world.create("once", "at(2001-01-01T00:00:00)", ClientToken=token, ActionAfterCompletion="DELETE")
        assert (len(world.fired()), world.names()) == (firings, [])
        world.server.restart()
