"""The scenarios: the two headline races and the generated one by themselves, the rest by theme."""
