"""Errors, text, schedules, stories and traces. Imports no Trio."""
