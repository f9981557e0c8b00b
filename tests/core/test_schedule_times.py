"""Which times a spec means."""

import random
from datetime import UTC, datetime, timedelta
from itertools import islice, takewhile
from zoneinfo import ZoneInfo

import pytest
from temporalio.api.schedule.v1 import ScheduleSpec

from perdure.core.errors import InvalidArgument
from perdure.core.schedule.spec import canonical
from perdure.core.schedule.times import Times
from perdure.core.time import SECOND


def instant(text):
    return int(datetime.fromisoformat(text + "Z").timestamp()) * SECOND


def first(count, after="2030-01-01T00:00", **spec):
    walk = Times(canonical(ScheduleSpec(**spec))).walk(instant(after))
    found = islice((at for at, matches in walk if matches), count)
    return [f"{datetime.fromtimestamp(at // SECOND, UTC):%y-%m-%d %H:%M:%S}" for at in found]


@pytest.mark.parametrize(
    ("cron", "expected"),
    [
        ("*/20 * * * *", ["30-01-01 00:20:00", "30-01-01 00:40:00"]),
        ("0 9 * * SAT-7", ["30-01-05 09:00:00", "30-01-06 09:00:00"]),
        ("0 0 13 * fri # both must match", ["30-09-13 00:00:00", "30-12-13 00:00:00"]),
        ("0 0 29 Feb ?", ["32-02-29 00:00:00", "36-02-29 00:00:00"]),
        ("0 0 1 1 * 2077", ["77-01-01 00:00:00"]),
        ("15,45 0 0 * * * *", ["30-01-01 00:00:15", "30-01-01 00:00:45"]),
        ("@monthly", ["30-02-01 00:00:00", "30-03-01 00:00:00"]),
        ("@every 1d/90m", ["30-01-01 01:30:00", "30-01-02 01:30:00"]),
        ("CRON_TZ=Asia/Kathmandu @daily", ["30-01-01 18:15:00", "30-01-02 18:15:00"]),
        ("0 0 30 2 *", []),
    ],
)
def test_cron_strings(cron, expected):
    assert first(2, cron_string=[cron]) == expected


@pytest.mark.parametrize(
    ("cron", "after", "expected"),
    [
        ("30 2 * * *", "2030-03-09T12:00", ["03-10 07:00", "03-11 06:30"]),
        ("0,30 2,3 * * *", "2030-03-09T12:00", ["03-10 07:00", "03-10 07:30"]),
        ("30 1 * * *", "2030-11-02T12:00", ["11-03 05:30", "11-04 06:30"]),
        ("30 1 * * *", "2030-11-03T06:10", ["11-04 06:30", "11-05 06:30"]),
        ("30 * * * *", "2030-11-03T05:00", ["11-03 05:30", "11-03 06:30"]),
        ("30 * * * *", "2030-03-10T06:00", ["03-10 06:30", "03-10 07:30"]),
    ],
)
def test_a_daily_time_comes_once_when_the_clocks_change(cron, after, expected):
    found = first(2, after, cron_string=[cron], timezone_name="America/New_York")
    assert found == [f"30-{time}:00" for time in expected]


def test_both_bounds_are_included():
    start, end = (datetime(2030, 5, 1, hour, tzinfo=UTC) for hour in (3, 4))
    found = first(5, cron_string=["@hourly"], start_time=start, end_time=end)
    assert found == ["30-05-01 03:00:00", "30-05-01 04:00:00"]


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ({"cron_string": ["* * *"]}, "5 to 7 fields"),
        ({"cron_string": ["60 * * * *"]}, "minute '60'"),
        ({"cron_string": ["*/0 * * * *"]}, "invalid minute"),
        ({"cron_string": ["0 0 * ju *"]}, "month 'ju'"),
        ({"cron_string": ["@every 1 hour"]}, "@every 1h"),
        ({"cron_string": ["TZ=UTC @daily"], "timezone_name": "Asia/Tokyo"}, "different zones"),
        ({"timezone_name": "../etc"}, "unknown time zone"),
        ({"timezone_name": "Europe"}, "unknown time zone"),
        ({"interval": [{"interval": timedelta(seconds=1.5)}]}, "whole number"),
        ({"structured_calendar": [{"second": [{"start": 0, "end": 2**30}]}]}, "0-59"),
        ({"cron_string": ["@daily"] * 501}, "500"),
    ],
)
def test_a_bad_spec_names_its_fault(spec, words):
    with pytest.raises(InvalidArgument, match=words):
        canonical(ScheduleSpec(**spec))


@pytest.mark.parametrize(
    ("zone", "day"),
    [
        ("America/New_York", "2030-03-08"),
        ("Europe/Paris", "2030-10-25"),
        ("Australia/Lord_Howe", "2030-04-04"),  # by half an hour
        ("America/Havana", "2030-11-01"),  # back to midnight
        ("America/Santiago", "2030-09-06"),  # over midnight
        ("Pacific/Apia", "2011-12-27"),  # over a whole day
    ],
)
def test_the_search_agrees_with_reading_the_clock_each_minute(zone, day):
    chance, start = random.Random(zone), instant(f"{day}T00:00") // SECOND
    minutes = range(start + 60, start + 6 * 86400, 60)
    # Each minute, with the times of day that the clock has then passed for the first time.
    clock, reached = [], datetime.fromtimestamp(start, ZoneInfo(zone)).replace(tzinfo=None)
    for at in minutes:
        local, passed = datetime.fromtimestamp(at, ZoneInfo(zone)).replace(tzinfo=None), []
        while reached < local:
            passed.append(reached := reached + timedelta(minutes=1))
        clock.append((at, local, passed))
    for _ in range(15):
        hours, weekdays = [0, *chance.sample(range(24), 9)], chance.sample(range(7), 2)
        minute, period = chance.choice([0, 30, 45]), 60 * chance.choice([7, 600, 5000])
        unwanted = chance.randrange(24)
        cron = f"{minute} {','.join(map(str, hours))} * * {weekdays[0]},{weekdays[1]}"
        spec = ScheduleSpec(
            cron_string=[cron, f"@every {period}s/1m"],
            exclude_calendar=[{"minute": "*", "hour": str(unwanted)}],
            timezone_name=zone,
        )
        expected = [
            at * SECOND
            for at, local, passed in clock
            if (at % period == 60 and local.hour != unwanted)
            or any(
                shown.minute == minute
                and shown.hour in set(hours) - {unwanted}
                and shown.isoweekday() % 7 in weekdays
                for shown in passed
            )
        ]
        walk = Times(canonical(spec)).walk(start * SECOND)
        steps = takewhile(lambda step: step[0] <= minutes[-1] * SECOND, walk)
        assert [at for at, matches in steps if matches] == expected


def test_jitter_is_spread_and_stops_short_of_the_next_time():
    times = Times(canonical(ScheduleSpec(cron_string=["* * * * *"], jitter=timedelta(hours=1))))
    nominal = instant("2030-01-01T00:00")
    delays = [(times.delayed(nominal, f"s{n}") - nominal) // SECOND for n in range(200)]
    assert {delay // 10 for delay in delays} == set(range(6))
