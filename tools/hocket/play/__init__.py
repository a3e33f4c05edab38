"""A game on the real engine, in which the player is the scheduler.

A position is a schedule. Every move runs the program again from its start, which makes undo free.
"""
