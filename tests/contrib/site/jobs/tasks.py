import asyncio

from asgiref.sync import sync_to_async
from django.db import connection

from perdure.contrib.django.framework import signals, tasks

finished = []
signals.task_finished.connect(
    lambda task_result, **_: finished.append([task_result.id, task_result.status]), weak=False
)


@tasks.task
def add(a, b=0):
    return a + b


@tasks.task
async def ask_database():
    return await sync_to_async(lambda: connection.cursor().execute("SELECT 7").fetchone())()


@tasks.task
def divide(by):
    return 1 / by if by is not None else object()


@tasks.task(takes_context=True)
def flaky(context, failures):
    if failures < 0:
        raise KeyError("for good")
    if context.attempt <= failures:
        raise ConnectionError("not yet")
    return [context.attempt, context.task_result.id, len(context.task_result.errors)]


@tasks.task
def heard():
    return finished


@tasks.task
async def hang():
    await asyncio.Event().wait()
