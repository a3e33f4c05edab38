"""Holds the designs in `hocket_actors.codex` against the real Codex. See docs/codex.md."""
