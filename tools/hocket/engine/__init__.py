"""Runs a Trio program one chosen step at a time. Only this package uses Trio's private names."""
