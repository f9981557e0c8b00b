"""Running ahead: an activity's result is committed together with its workflow's next step."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from temporalio.api.common.v1 import Payloads

from perdure.core.time import Instant
from perdure.protocol import messages
from perdure.sdk import tracing
from perdure.sdk.errors import Stuck
from perdure.sdk.workflow import playback

if TYPE_CHECKING:
    from perdure.sdk.worker.slots import Slots


async def run(
    slots: "Slots",
    task: messages.Task,
    result: Payloads,
    now: Instant,
    has_thread: bool,
    free_slot: Callable[[], None],
) -> bool:
    """If this gives False, the result must still be reported. A real task then follows."""
    assert task.workflow is not None
    for server in slots.servers.values():
        if run := server.lend(task.workflow.run_id, task.id):
            break
    else:
        return False
    lease, seen, is_fit, poll = slots.lease, run.task_id, False, None
    step: messages.CompleteStep | messages.TakeStride
    try:
        playback.run_ahead(run, result, now)
        call = None if tracing.spans() else playback.take_stride(run)  # a span needs a header
        if call:
            poll = lease.open_poll() if slots.would_take(call.function, has_thread) else None
            command = call.shared_attributes()
            step = messages.TakeStride(
                run.namespace, task.token, result, seen, command, call.id, call.input, poll
            )
        else:
            step = messages.CompleteStep(
                run.namespace, task.token, result, server.answer(run), seen
            )
        if run.has_asked:
            step.told_time, step.told_to_continue = now, run.should_continue_as_new()
        if poll is None:
            free_slot()
        reply = await lease.connection.send(step)
        if call:
            for following in reply.tasks:
                slots.take(following)
        is_fit = call is not None or server.take_reply(run, reply)
    except Exception as error:  # the real task will meet any bug again, and report it
        if isinstance(error, Stuck):
            server.stuck_types.add(run.workflow.name)
        return False
    finally:
        lease.open_polls.discard(poll)
        server.take_back(run, is_fit)
    return True
