"""One walker over the objects that a program can reach.

`facets` says what each kind of object holds, and how to put that back. `reach` finds the objects
that outlive a run. `snapshot` sees and undoes changes to them, and `fingerprint` tells whether two
states of a run are equal. `leftovers` gives each run of a search the same start, or finds that
only a fork can.
"""
