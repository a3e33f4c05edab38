"""Reading and checking a home of OpenAI Codex. Nothing here writes to one."""
