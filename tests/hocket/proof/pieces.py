"""Plays the part of several workers that return their pieces in a random order."""

import pickle
import random


def walk_in_pieces(coverage, walk, harness, most_runs, workers=4):
    rng, division, out = random.Random(0), walk.split(), []
    while coverage.tally.runs < most_runs:
        while len(out) < workers and (piece := division.take(spare=workers > 1)) is not None:
            out.append((piece, pickle.loads(pickle.dumps(piece))))
        if not out and walk.must_look:
            walk.run_next(harness, coverage)
            continue
        if not out:
            return True
        taken, worked = out.pop(rng.randrange(len(out)))
        for _ in range(rng.choice([1, 1, 2, 5])):
            if not worked.finished:
                worked.run_next(harness, coverage)
        worked.lighten()
        division.give_back(taken, worked)
    return False
