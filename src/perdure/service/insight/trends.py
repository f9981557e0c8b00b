"""Throughput, failures and backlog over time, counted from the runs that are still stored."""

from collections import Counter
from itertools import accumulate

from perdure.core.errors import InvalidArgument
from perdure.core.time import DAY, SECOND, Instant
from perdure.engine import Read, Reader
from perdure.engine.surveys import Buckets, Survey
from perdure.protocol.insight import GetTrends, Trend, Trends
from perdure.service import lookup
from perdure.service.listing import ACTIVITIES, WORKFLOWS, Listing

_BUCKETS = 60


def get_trends(request: GetTrends) -> Read:
    width = request.bucket_seconds * SECOND
    if not SECOND <= width <= DAY:
        raise InvalidArgument(f"a bucket lasts from 1 to {DAY // SECOND:,} seconds")

    def run(reader: Reader, now: Instant) -> Trends:
        lookup.read_namespace(reader, request.namespace)
        survey = Survey(reader, request.namespace)
        buckets = Buckets((now // width + 1 - _BUCKETS) * width, width, _BUCKETS)
        trends = (_trend(survey, listing, buckets) for listing in (ACTIVITIES, WORKFLOWS))
        return Trends(buckets.begins_at, request.bucket_seconds, *trends)

    return Read(run)


def _trend(survey: Survey, listing: Listing, buckets: Buckets) -> Trend:
    failed = [number for number, name in listing.statuses.items() if name in ("Failed", "TimedOut")]
    closed = survey.closed(listing.record, buckets, failed)
    # Each run adds to the backlog in the bucket of its start, and leaves it in that of its close.
    changes = [float(runs) for runs in survey.open_by_start(listing.record, buckets)]
    sample = survey.starts(listing.record, buckets, closed)
    sampled: Counter[int] = Counter()
    for closed_in, _, runs in sample:
        sampled[closed_in] += runs
    for closed_in, began_in, runs in sample:
        share = closed[closed_in].carried * runs / sampled[closed_in]
        changes[began_in] += share
        changes[closed_in] -= share
    return Trend(
        closed=[bucket.runs for bucket in closed],
        failed=[bucket.failed for bucket in closed],
        open=[round(level) for level in accumulate(changes)],
    )
