"""Makes runs of one target: fresh ones, repeats and continuations."""
