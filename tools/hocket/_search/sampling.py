"""Makes a range of sampled runs, in this process or in a worker."""

from collections.abc import Callable

from hocket._engine import Run
from hocket._execute.determinism import check_repeats
from hocket._execute.sampler import Sampler
from hocket._search.tally import Tally

_RUNS_PER_CHECK = 200


def sample(sampler: Sampler, numbers: range, tally: Tally, is_last: Callable[[Run], bool]) -> None:
    """Stops early once `is_last`, which is told of each run, or the tally says so."""
    settings = sampler.harness.settings
    for number in numbers:
        tally.count(run := sampler.run(number))
        tally.cut_off += run.ending is not None and run.ending.kind == "abandoned"
        if is_last(run) or tally.stops(settings):
            return
        if number % _RUNS_PER_CHECK == _RUNS_PER_CHECK - 1 and (passing := tally.passing()):
            check_repeats(sampler.harness, passing)
