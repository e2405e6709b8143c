"""Spreads jobs over the processors, in forked copies of this process."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from buildcfg.base.errors import BuildcfgError

if TYPE_CHECKING:
    from multiprocessing.connection import Connection

Job = TypeVar("Job")
Result = TypeVar("Result")


def in_workers(batches: Sequence[Sequence[Job]], do: Callable[[Job], Result]) -> Iterator[Result]:
    """The results, as they come. A batch stays in one worker, so that its jobs share their work."""
    # Forking a program that has threads can leave a lock held for ever.
    if len(batches) < 2 or threading.active_count() > 1 or not hasattr(os, "fork"):
        yield from (do(job) for batch in batches for job in batch)
        return
    import multiprocessing.connection

    context = multiprocessing.get_context("fork")
    left, workers = {}, []
    for batch in batches[1:]:
        receiver, sender = context.Pipe(duplex=False)
        workers.append(context.Process(target=_work, args=(batch, do, sender), daemon=True))
        workers[-1].start()
        sender.close()
        left[receiver] = len(batch)
    own = list(batches[0])[::-1]
    try:
        while own or left:
            if own:
                yield do(own.pop())
            while ready := [each for each in left if each.poll()]:
                for receiver in ready:
                    yield _receive(receiver)
                    left[receiver] -= 1
                left = {receiver: count for receiver, count in left.items() if count}
            if left and not own:
                multiprocessing.connection.wait(list(left))
    finally:
        for worker in workers:
            worker.terminate() if left else None
            worker.join()


def _work(batch: Sequence[Job], do: Callable[[Job], Result], sender: "Connection") -> None:
    from concurrent.futures import ThreadPoolExecutor

    # A thread does the sending, so that the work goes on while the receiver is busy.
    with ThreadPoolExecutor(1) as post:
        for job in batch:
            post.submit(sender.send, do(job))


def _receive(receiver: "Connection") -> Any:
    try:
        return receiver.recv()
    except EOFError:
        raise BuildcfgError("a worker ended early; the machine may be out of memory") from None
