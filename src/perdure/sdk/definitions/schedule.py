"""A schedule as users write it, and the message that it stands for."""

import typing
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from datetime import datetime
from typing import Literal, TypeAlias

from google.protobuf.timestamp_pb2 import Timestamp
from temporalio.api.enums.v1 import ScheduleOverlapPolicy
from temporalio.api.schedule import v1 as proto

from perdure.core import limits
from perdure.core.errors import InvalidArgument
from perdure.core.schedule import spec
from perdure.core.schedule.state import DEFAULT_CATCH_UP, SHORTEST_CATCH_UP
from perdure.core.time import SECOND, duration
from perdure.sdk.durations import Duration, to_span

Overlap: TypeAlias = Literal[
    "skip", "buffer_one", "buffer_all", "cancel_other", "terminate_other", "allow_all"
]


@dataclass(frozen=True)
class Schedule:
    """When something runs: at the times of `cron` and `every`, other than those of `exclude`."""

    id: str
    _: KW_ONLY
    cron: str | Sequence[str] = ()
    every: Duration | None = None  # counted from 1970 in UTC, so an hour falls on the hour
    offset: Duration = 0  # added to each time of `every`
    exclude: str | Sequence[str] = ()  # cron strings; with no seconds, they cover the whole minute
    time_zone: str = "UTC"
    start: datetime | None = None
    end: datetime | None = None
    jitter: Duration = 0
    overlap: Overlap = "skip"
    catch_up: Duration = DEFAULT_CATCH_UP / SECOND  # how late a missed time may still start
    pause_on_failure: bool = False
    max_runs: int | None = None
    paused: bool = False  # at first; scheduling it again neither pauses nor unpauses

    def __post_init__(self) -> None:
        limits.check_name("schedule id", self.id)
        most = self.max_runs
        if most is not None and (type(most) is not int or not 1 <= most < 2**63):
            raise InvalidArgument(f"max_runs is 1 or more, or None for no limit; not {most!r}")
        self.to_proto()

    def to_proto(self) -> proto.Schedule:
        message = proto.Schedule(spec=spec.canonical(self._spec()))
        message.policies.overlap_policy = overlap_policy(self.overlap)
        message.policies.pause_on_failure = self.pause_on_failure
        window = to_span(self.catch_up, "catch_up", zero_ok=True)
        message.policies.catchup_window.CopyFrom(duration(max(window, SHORTEST_CATCH_UP)))
        message.state.paused = self.paused
        message.state.limited_actions = self.max_runs is not None
        message.state.remaining_actions = self.max_runs or 0
        return message

    def _spec(self) -> proto.ScheduleSpec:
        excluded = spec.canonical(proto.ScheduleSpec(cron_string=_listed(self.exclude)))
        if excluded.interval or excluded.timezone_name:
            raise InvalidArgument("exclude takes cron strings with no @every and no time zone")
        for text, calendar in zip(_listed(self.exclude), excluded.structured_calendar, strict=True):
            if len(text.partition("#")[0].split()) < 7:
                calendar.second[0].end = 59
        given = proto.ScheduleSpec(
            cron_string=_listed(self.cron),
            exclude_structured_calendar=excluded.structured_calendar,
            timezone_name="" if self.time_zone == "UTC" else self.time_zone,
            start_time=None if self.start is None else to_timestamp(self.start, "start"),
            end_time=None if self.end is None else to_timestamp(self.end, "end"),
            jitter=duration(to_span(self.jitter, "jitter", zero_ok=True)),
        )
        if self.start and self.end and self.end < self.start:
            raise InvalidArgument("a schedule cannot end before it starts")
        phase = to_span(self.offset, "offset", zero_ok=True)
        if self.every is not None:
            period = to_span(self.every, "every")
            given.interval.add(interval=duration(period), phase=duration(phase))
        elif phase:
            raise InvalidArgument("offset applies only to every")
        return given


def overlap_policy(overlap: Overlap | None) -> ScheduleOverlapPolicy.ValueType:
    choices = typing.get_args(Overlap)
    if overlap is not None and overlap not in choices:
        raise InvalidArgument(f"overlap is one of {', '.join(choices)}; not {overlap!r}")
    return ScheduleOverlapPolicy.Value(
        f"SCHEDULE_OVERLAP_POLICY_{overlap or 'unspecified'}".upper()
    )


def to_timestamp(moment: datetime, name: str) -> Timestamp:
    if not isinstance(moment, datetime) or moment.utcoffset() is None:
        raise InvalidArgument(f"{name} takes a datetime with a time zone, not {moment!r}")
    stamp = Timestamp()
    stamp.FromDatetime(moment)
    return stamp


def _listed(texts: str | Sequence[str]) -> list[str]:
    return [texts] if isinstance(texts, str) else list(texts)
