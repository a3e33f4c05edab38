"""From a failing run to its report: shrink it, compare it and tell it."""
