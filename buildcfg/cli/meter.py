"""A progress bar that counts bytes."""

import contextlib
import sys
from collections.abc import Callable, Iterator


@contextlib.contextmanager
def byte_meter(title: str, total: int) -> Iterator[Callable[[int], None]]:
    """Only on a terminal."""
    if not sys.stderr.isatty():
        yield lambda size: None
        return
    from rich.console import Console
    from rich.progress import DownloadColumn, Progress

    columns = (*Progress.get_default_columns(), DownloadColumn())
    # With no thread of its own, since the doctor forks afterwards.
    with Progress(
        *columns, console=Console(stderr=True), transient=True, auto_refresh=False
    ) as bar:
        task, shown = bar.add_task(title, total=total), 0.0

        def advance(size: int) -> None:
            nonlocal shown
            bar.advance(task, size)
            if (now := bar.get_time()) > shown + 0.1:
                shown = now
                bar.refresh()

        yield advance
