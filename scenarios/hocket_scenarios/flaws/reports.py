"""The addresses of public reports against Codex."""


def issues(*numbers: int) -> list[str]:
    return [f"https://github.com/openai/codex/issues/{number}" for number in numbers]


def pulls(*numbers: int) -> list[str]:
    return [f"https://github.com/openai/codex/pull/{number}" for number in numbers]
