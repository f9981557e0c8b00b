"""A new run of a standalone activity."""

from typing import Any

from perdure.core import declaring, ids
from perdure.core.activity import controls, rows
from perdure.core.activity.state import Activity, ActivityInput
from perdure.core.declaring import Declared
from perdure.core.options import Options
from perdure.core.records import Records


def begin(
    records: Records,
    namespace: str,
    id: str,
    type: str,
    request_id: str,
    options: Options,
    input: ActivityInput,
    declared: Declared | None,
    latest: Activity | None,
    run_id: str = "",
    **more: Any,
) -> Activity:
    """`latest` is the id's latest run so far, and `more` has further fields of the record."""
    now, key = records.now, ids.key_of(run_id) if run_id else records.new_key()
    run_id = run_id or ids.make_run_id(key, now, records.chance)
    generation, kept = latest.generation + 1 if latest else 1, rows.keep_input(records, key, input)
    if declared is not None:
        more["origin"] = declared.origin
        if declared.counters:
            more["counters"] = declaring.declare(records, namespace, declared)
            more["costs"] = declared.costs
    about = key, namespace, id, run_id, generation, type, request_id or run_id, options, kept
    activity = Activity(*about, now, now, now + options.start_delay, **more)
    records.put_latest(activity)
    if latest is not None:
        controls.note_next_run(records, latest, activity)
    return activity
