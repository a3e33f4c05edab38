"""Runs cells in this process, on workers or on a cluster."""

import pickle
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait

from hocket._boundary import Crashed
from hocket._execute.settings import Settings
from hocket._search.search import OnProgress, Progress
from hocket._sweep.grid import Cell
from hocket._sweep.measuring import Measurement, measure

_JOBS_PER_WORKER = 2
_SECONDS_BETWEEN_PROGRESS = 0.1

OnCell = Callable[[Cell, Measurement], None]


def run_cells(
    cells: Sequence[Cell], settings: Settings, on_cell: OnCell, on_progress: OnProgress
) -> dict[Cell, str]:
    """`on_progress` hears of the cell that is running here. Returns why any others were lost."""
    if not settings.parallel:
        crashed = {}
        for cell in cells:
            try:
                on_cell(cell, measure(cell, on_progress))
            except Crashed as crash:
                crashed[cell] = f"its search died. {crash}".removesuffix(".")
        return crashed
    lost = _spread(cells, settings, on_cell, on_progress, alone=False)
    # A cell that kills its worker takes with it the others that the pool was given.
    return _spread(list(lost), settings, on_cell, on_progress, alone=True)


def _spread(
    cells: Sequence[Cell], settings: Settings, on_cell: OnCell, on_progress: OnProgress, alone: bool
) -> dict[Cell, str]:
    # Imported here, so that a sweep without workers does not wait for their libraries.
    from hocket._search.workers import JobLost, open_pool
    from hocket._search.workers.parcel import packed
    from hocket._search.workers.shift import Report

    if not cells or (alone and settings.cluster is not None):
        return dict.fromkeys(cells, "the cluster lost the job")
    for cell in {(cell.target.name, cell.strategy): cell for cell in cells}.values():
        packed(cell.target.name, cell)
    waiting, lost = deque(cells), {}
    jobs: dict[Future[Report], Cell] = {}
    with open_pool(settings) as pool:
        while waiting or jobs:
            while waiting and len(jobs) < (1 if alone else _JOBS_PER_WORKER * pool.size):
                cell = waiting.popleft()
                jobs[pool.submit(packed(cell.target.name, (measure, cell)))] = cell
            for job in wait(jobs, _SECONDS_BETWEEN_PROGRESS, FIRST_COMPLETED).done:
                cell, report = jobs.pop(job), job.result()
                if isinstance(report.error, JobLost):
                    lost[cell] = str(report.error)
                elif report.error is not None:
                    raise report.error
                else:
                    on_cell(cell, pickle.loads(report.answer))
            on_progress(Progress(0, 0.0))
    return lost
