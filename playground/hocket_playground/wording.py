"""The engine's messages, in the page's terms: it has no command line."""

import re

_OPTION = (
    r"--(?:allow|bound|isolated|loop|max-states|max-steps|resume|seconds|slack|step-seconds)\b"
)
_IN_PAGE_TERMS = [
    (r"try --faults (\w+)", r"turn on the fault “\1”"),
    (r"(?<=because of )--bound or ", ""),
    (r"--faults ([\w,=]*\w)", r"the fault “\1”"),
    (rf" \({_OPTION}\)", ""),
    (rf": [^.:\n]*{_OPTION}(?:[^.\n]|\.(?=\d))*", ""),  # Advice after a colon,
    (rf"(?<=[.] )[^.\n]*{_OPTION}(?:[^.\n]|\.(?=\d))*\.? ?", ""),  # or in its own sentence.
]


def without_options(text: str) -> str:
    for pattern, replacement in _IN_PAGE_TERMS:
        text = re.sub(pattern, replacement, text)
    return text.rstrip()


def ending(kind: str, message: str) -> str:
    if kind in ("deadlock", "livelock"):
        return f"A {kind}: {without_options(message)}."
    return message
