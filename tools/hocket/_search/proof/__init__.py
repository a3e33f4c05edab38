"""Covers every schedule: one by one, or once per behaviour if the program is isolated."""
