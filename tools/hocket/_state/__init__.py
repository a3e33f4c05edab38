"""One walker over the objects that a program can reach.

`shapes` is the one table of types: it names each type's `facets`, by which it is put back, and its
`contents`, by which it is compared. `reach` finds the objects that outlive a run, `snapshot` sees
and undoes changes to them, and `states` tells whether two states of a run are equal. `leftovers`
gives each run of a search the same start, or finds that only a fork can.
"""
