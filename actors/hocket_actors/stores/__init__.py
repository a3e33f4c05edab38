"""Rollouts, their index, the spawn graph and the mail table, on disk or in memory."""
