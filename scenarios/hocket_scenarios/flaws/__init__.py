"""Plausible wrong designs, each a few lines that replace one step of the runtime."""
