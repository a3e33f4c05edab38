"""The scenarios, one to a file."""
