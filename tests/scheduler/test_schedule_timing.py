"""When schedules fire."""

from datetime import UTC, datetime

from scheduler_support import DAY, HOUR, MINUTE, at, stamp

from harness import wait_until


def test_a_one_time_schedule_fires_once_at_its_time_whatever_its_dates(world):
    time = world.now() + HOUR
    world.create("once", at(time), StartDate=time + DAY, EndDate=time + 2 * DAY)
    world.advance(59 * MINUTE)
    assert world.fired() == []
    world.advance(3 * DAY)
    assert world.fired() == [stamp(time)]
    assert world.names() == ["once"]


def test_a_time_that_has_passed_fires_at_once(world):
    world.create("late", "at(2001-02-03T04:05:06)", ScheduleExpressionTimezone="Asia/Kolkata")
    assert world.fired() == ["2001-02-02T22:35:06Z"]


def test_a_rate_without_a_start_fires_at_once_and_then_at_each_period(world):
    world.create("rate", "rate(20 minutes)")
    created = world.scheduler.get_schedule(Name="rate")["CreationDate"].astimezone(UTC)
    assert world.fired() == [stamp(created)]
    world.advance(HOUR)
    assert world.fired() == [stamp(created + count * 20 * MINUTE) for count in (1, 2, 3)]


def test_advancing_the_clock_fires_each_occurrence_between_the_dates_in_order(world):
    start = world.now() + DAY
    world.create("often", "rate(2 hours)", StartDate=start, EndDate=start + 6 * HOUR)
    world.create("seldom", "rate(4 hours)", StartDate=start + HOUR, EndDate=start + 6 * HOUR)
    world.server.advance("3d")
    assert world.fired() == [stamp(start + hours * HOUR) for hours in (0, 1, 2, 4, 5, 6)]


def test_cron_follows_daylight_saving(world):
    zone = {"ScheduleExpressionTimezone": "America/New_York"}
    world.go_to("2060-03-13T00:00:00Z")
    world.create("skipped", "cron(30 2 * 3 ? *)", **zone)
    world.advance(3 * DAY)
    assert world.fired() == ["2060-03-13T07:30:00Z", "2060-03-15T06:30:00Z"]

    world.scheduler.delete_schedule(Name="skipped")
    world.go_to("2060-11-06T00:00:00Z")
    world.create("repeated", "cron(30 1 * * ? *)", **zone)
    world.advance(3 * DAY)
    assert world.fired() == ["2060-11-06T05:30:00Z", "2060-11-07T05:30:00Z", "2060-11-08T06:30:00Z"]


def test_a_flexible_window_spreads_firings_and_keeps_their_scheduled_time(world):
    time = world.now() + HOUR
    for number in range(30):
        world.create(f"s{number}", at(time), FlexibleTimeWindow={"Mode": "FLEXIBLE", "MaximumWindowInMinutes": 60})
    world.advance(3 * HOUR)
    messages = world.messages()
    assert [message["Body"] for message in messages] == [stamp(time)] * 30
    delays = [datetime.fromtimestamp(int(m["Attributes"]["SentTimestamp"]) / 1000, UTC) - time for m in messages]
    assert 0 * MINUTE <= min(delays) < 30 * MINUTE < max(delays) < 61 * MINUTE


def test_only_an_enabled_schedule_fires_and_it_does_not_catch_up(world):
    world.go_to("2060-01-01T00:10:00Z")
    for state, fired in [("DISABLED", []), ("ENABLED", ["03", "04"]), ("DISABLED", []), ("ENABLED", ["07", "08"])]:
        (world.update if world.names() else world.create)("hourly", "cron(0 * * * ? *)", State=state)
        world.advance(2 * HOUR)
        assert world.fired() == [f"2060-01-01T{hour}:00:00Z" for hour in fired]


def test_a_deleted_or_replaced_schedule_never_fires_under_its_old_time(world):
    now = world.now()
    for name in ("deleted", "moved", "reused"):
        world.create(name, at(now + HOUR))
    world.update("moved", at(now + 2 * HOUR))
    world.scheduler.delete_schedule(Name="deleted")
    world.scheduler.delete_schedule(Name="reused")
    world.create("reused", at(now + 3 * HOUR))
    world.advance(DAY)
    assert world.fired() == [stamp(now + 2 * HOUR), stamp(now + 3 * HOUR)]


def test_changing_only_the_target_neither_repeats_a_firing_nor_shifts_a_rate(world):
    for change, body, wait in [(world.create, "old", 40 * MINUTE), (world.update, "new", 30 * MINUTE)]:
        change("once", "at(2001-01-01T00:00:00)", {"Input": f"{body} once"})
        change("rate", "rate(1 hour)", {"Input": f"{body} rate"})
        world.advance(wait)
    assert world.fired() == ["old once", "old rate", "new rate"]


def test_a_schedule_can_delete_itself_after_its_last_firing(world):
    start = world.now() + HOUR
    world.create("once", at(start), ActionAfterCompletion="DELETE")
    world.create("twice", "rate(1 hour)", StartDate=start, EndDate=start + 90 * MINUTE, ActionAfterCompletion="DELETE")
    world.advance(90 * MINUTE)
    wait_until(lambda: world.names() == ["twice"])
    world.advance(HOUR)
    wait_until(lambda: world.names() == [])
    assert world.fired() == [stamp(start), stamp(start), stamp(start + HOUR)]
