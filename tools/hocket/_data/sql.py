"""Finds what an SQL statement does, behind any tables that it defines with WITH."""

import re

_VERBS = ("select", "values", "insert", "update", "delete", "replace")
_TOKEN = re.compile(r"""'[^']*'?|"[^"]*"?|`[^`]*`?|\[[^\]]*\]?|--.*|/\*(?s:.*?)\*/|\w+|[()]""")


def main_clause(sql: str) -> str:
    """From the verb on. Empty if it neither reads nor changes rows, or is cut before the verb."""
    depth, is_first = 0, True
    for token in _TOKEN.finditer(sql):
        word = token[0].lower()
        if depth == 0 and word in _VERBS:
            return sql[token.start() :]
        if word.startswith(("--", "/*")):
            continue
        if is_first and word != "with":
            break
        depth, is_first = depth + (word == "(") - (word == ")"), False
    return ""


def only_reads(clause: str) -> bool:
    return clause.lower().startswith(("select", "values"))
