"""Activities in each state, reached through the rules themselves."""

import random

from msgspec.structs import replace
from temporalio.api.failure.v1 import Failure

from perdure.core import ids
from perdure.core.activity import attempts, controls
from perdure.core.activity.state import Activity, ActivityInput, AttemptOwner, Cancellation, Reset
from perdure.core.options import read_options
from perdure.core.time import SECOND
from tests.harness import EPOCH, failure, start_request


def at(seconds):
    return EPOCH + round(seconds * SECOND)


def options(**given):
    request = start_request(**given)
    return read_options(request, request.start_delay)


def scheduled(**given):
    chosen = options(**given)
    return Activity(
        key=1,
        namespace="default",
        id="job",
        run_id=ids.make_run_id(1, 1, random.Random(7)),
        generation=1,
        type="work",
        request_id="first",
        options=chosen,
        input=ActivityInput(),
        created_at=EPOCH,
        updated_at=EPOCH,
        due_at=EPOCH + chosen.start_delay,
    )


def pick_up(activity, now=EPOCH):
    return attempts.pick_up(activity, AttemptOwner("worker"), now)


def started(**given):
    return pick_up(scheduled(**given))


def fail(activity, now=EPOCH, **info):
    return attempts.fail(activity, activity.pickups, failure(**info), "worker", now)


def cancel(activity, now=EPOCH):
    return controls.cancel(activity, Cancellation("boss", "not needed"), now)


def reset(activity, now=EPOCH, **flags):
    return controls.reset(activity, Reset(**flags), 0, now)


def edit(activity, now=EPOCH, **changes):
    return controls.update_options(
        activity, lambda old: replace(old.options, **changes), "start_delay" in changes, now
    )


def wake(activity):
    return attempts.wake(activity, activity.wake_at())


def outcome(activity):
    return Failure.FromString(activity.outcome)
