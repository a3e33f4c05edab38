"""`make conformance`."""

import argparse
import os
import sys
from concurrent.futures import Executor, ProcessPoolExecutor
from functools import partial

from conformance import installing, isolation, page, records
from conformance.comparing import compare
from conformance.generating import generate
from conformance.predicting import random_gaps, try_race
from conformance.races import RACES


def main() -> int:
    parser = argparse.ArgumentParser(description="Holds the designs of Codex to the real one.")
    parser.add_argument("--generated", type=int, default=500, help="how many random scripts")
    parser.add_argument("--trials", type=int, default=200, help="of each race on each release")
    parser.add_argument("--race", action="append", choices=RACES, help="only this, and no scripts")
    parser.add_argument("--gaps", type=float, nargs=2, help="least and most ms between two calls")
    parser.add_argument("--record", action="store_true", help="keep what Codex did, and the page")
    options = parser.parse_args()
    if not isolation.is_isolated():
        isolated = isolation.isolated_python()
        for version in installing.VERSIONS.values():
            installing.install(version)
        return isolated(["-m", "conformance", *sys.argv[1:]])
    isolation.bring_loopback_up()
    with ProcessPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        faults = 0 if options.race else _play_scripts(pool, options.generated, options.record)
        if gaps := random_gaps(options.trials, options.gaps):
            faults += _try_races(pool, options.race or list(RACES), gaps, options.record)
    return bool(faults)


def _play_scripts(pool: Executor, generated: int, record: bool) -> int:
    scripts = records.written_scripts()
    written = len(scripts)
    scripts |= {f"generated-{seed}": generate(seed) for seed in range(generated)}
    plays, differing = [], 0
    for play, reports in pool.map(compare, scripts, scripts.values()):
        plays.append(play)
        differing += bool(reports)
        for report in reports:
            print(report, flush=True)
    print(
        f"{len(plays) - differing} of {len(plays)} scripts agree on both releases "
        f"({written} written, {generated} generated).",
        flush=True,
    )
    if record:
        records.save_plays(plays)
    return differing


def _try_races(pool: Executor, names: list[str], gaps: list[float], record: bool) -> int:
    tried = []
    for both in pool.map(partial(try_race, gaps=gaps), names):
        tried += both
        for one in both:
            print(f"\n{one.race} on {one.runtime} (Hocket's design: {one.default_design})")
            for outcome in dict.fromkeys((*one.seen, *one.predicted)):
                surprise = "  NOT PREDICTED" if outcome in one.unpredicted else ""
                print(f"{one.seen.get(outcome, 0):6}  {outcome}{surprise}", flush=True)
    surprises = sum(len(one.unpredicted) for one in tried)
    print(f"\n{surprises} outcomes were not predicted, in {len(gaps) * len(tried):,} trials.")
    if record:
        kept = records.load_trials() if len(names) < len(RACES) else []
        latest = {(one.race, one.runtime): one for one in (*kept, *tried)}
        records.save_trials(sorted(latest.values(), key=lambda one: list(RACES).index(one.race)))
        page.write()
    return sum(bool(one.unpredicted) or one.default_design != "proved" for one in tried)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except isolation.NotIsolated as refusal:
        sys.exit(str(refusal))
