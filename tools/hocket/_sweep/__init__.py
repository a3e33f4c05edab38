"""Runs a grid of searches, and keeps one row for each."""
