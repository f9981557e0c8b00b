"""A workflow's cron string."""

from datetime import UTC, datetime

import pytest

from perdure.core.errors import InvalidArgument
from perdure.core.time import SECOND
from perdure.core.workflow.cron import next_time

NEW_YORK = "CRON_TZ=America/New_York "


def instant(text):
    return int(datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp()) * SECOND


@pytest.mark.parametrize(
    ("cron", "after", "expected"),
    [
        ("0 0 */2 * 1", "2027-01-01T12:00", ["01-03 00:00", "01-04 00:00", "01-05 00:00"]),
        ("0 0 13 * */5", "2027-01-09T00:00", ["01-10 00:00", "01-13 00:00", "01-15 00:00"]),
        ("0 0 1,* * MON", "2027-01-01T12:00", ["01-04 00:00", "01-11 00:00", "01-18 00:00"]),
        ("0 0 ? * 1/2", "2027-01-01T12:00", ["01-04 00:00", "01-06 00:00", "01-08 00:00"]),
        ("0 0 * * fri/2", "2027-01-01T12:00", ["01-08 00:00", "01-15 00:00", "01-22 00:00"]),
        (
            NEW_YORK + "30 1 * * *",
            "2026-11-01T00:00",
            ["11-01 05:30", "11-01 06:30", "11-02 06:30"],
        ),
        (
            NEW_YORK + "30 1 * * *",
            "2026-11-01T06:10",
            ["11-01 06:30", "11-02 06:30", "11-03 06:30"],
        ),
        (NEW_YORK + "0 * * * *", "2026-11-01T04:30", ["11-01 05:00", "11-01 06:00", "11-01 07:00"]),
        (
            NEW_YORK + "30 2 * * *",
            "2027-03-13T00:00",
            ["03-13 07:30", "03-15 06:30", "03-16 06:30"],
        ),
        (NEW_YORK + "0 3 * * *", "2027-03-13T09:00", ["03-14 07:00", "03-15 07:00", "03-16 07:00"]),
        (
            NEW_YORK + "0 9 1 1,7 *",
            "2027-01-02T00:00",
            ["07-01 13:00", "01-01 14:00", "07-01 13:00"],
        ),
    ],
)
def test_its_times(cron, after, expected):
    times = [instant(after)]
    for _ in expected:
        times.append(next_time(cron, times[-1], times[-1]))
    shown = [f"{datetime.fromtimestamp(at // SECOND, UTC):%m-%d %H:%M}" for at in times[1:]]
    assert shown == expected


def test_an_interval_keeps_in_step_however_long_a_run_takes():
    assert next_time("@every 1m", 1000 * SECOND, 1130 * SECOND) == 1180 * SECOND


@pytest.mark.parametrize(
    "cron", ["0 0 30 2 *", "* * * *", "CRON_TZ=Mars/Base @daily", "0 0 5* * *"]
)
def test_a_bad_one_is_refused(cron):
    with pytest.raises(InvalidArgument, match="invalid cron schedule"):
        next_time(cron, 0, 0)
