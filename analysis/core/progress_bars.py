"""Progress bars on stderr."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import override

import rich.progress
from rich.console import Console

from .progress import Progress


class _TerminalProgress(Progress):
    """Shows each stage as one task of `bars`."""

    def __init__(self, bars: rich.progress.Progress) -> None:
        self._bars = bars
        self._task_ids: dict[str, rich.progress.TaskID] = {}

    @override
    def update(self, stage: str, done: int, total: int) -> None:
        if stage not in self._task_ids:
            self._fill_bars()
            self._task_ids[stage] = self._bars.add_task(stage)
            if self._bars.disable:
                self.report_notice(f"{stage} ...")
        self._bars.update(self._task_ids[stage], completed=done, total=total)

    @override
    def report_completion(self, run_id: str) -> None:
        self._fill_bars()

    @override
    def report_notice(self, text: str) -> None:
        self._bars.console.print(text, markup=False, highlight=False, emoji=False, soft_wrap=True)

    def _fill_bars(self) -> None:
        for task_id in self._task_ids.values():
            self._bars.update(task_id, completed=1, total=1)


@contextmanager
def show_progress_bars() -> Iterator[Progress]:
    """Yield a listener that shows a bar for each stage, or a line if stderr is redirected."""
    console = Console(stderr=True)
    columns = (*rich.progress.Progress.get_default_columns()[:3], rich.progress.TimeElapsedColumn())
    is_interactive = console.is_terminal or console.is_jupyter
    bars = rich.progress.Progress(
        *columns, console=console, disable=not is_interactive, redirect_stdout=False
    )
    bars.start()
    try:
        yield _TerminalProgress(bars)
    finally:
        if is_interactive:
            bars.stop()
