"""Reading, checking and repairing a folder without a runtime: what `hocket store` does."""
