"""Compares a folder's stores with each other."""

import contextlib
from collections.abc import Iterator

import attrs

from hocket_actors.identity import ROOT_THREAD, ThreadId
from hocket_actors.inspection.survey import Survey
from hocket_actors.stores.rollout import UNREADABLE, Summary, converter
from hocket_actors.stores.storage import EdgeStatus


@attrs.frozen
class Finding:
    kind: str
    thread: ThreadId | None
    message: str
    problem: bool = True
    """False for what any crash may leave behind, and which costs nothing."""


def check(survey: Survey) -> list[Finding]:
    """Problems first."""
    checks = (_databases, _rollouts, _edges, _paths, _mail, _index)
    findings = [finding for one in checks for finding in one(survey)]
    return sorted(findings, key=lambda finding: not finding.problem)


def _databases(survey: Survey) -> Iterator[Finding]:
    for store, reason in survey.unavailable.items():
        advice = "; `hocket store reindex` replaces it" if store == "index" else ""
        yield Finding(f"unavailable-{store}", None, reason + advice)


def _rollouts(survey: Survey) -> Iterator[Finding]:
    for node in survey.nodes():
        thread, edge = node.thread, survey.edges.get(node.thread)
        if thread in survey.rollouts:
            continue
        if edge is not None and edge.status is EdgeStatus.CLOSED:
            yield Finding("lost-and-closed", thread, "its history is lost, and it is closed", False)
        elif thread in survey.unreadable:
            yield Finding("unreadable-rollout", thread, survey.unreadable[thread])
        else:
            yield Finding("missing-rollout", thread, "it is named, but has no rollout")
    for thread, digest in survey.rollouts.items():
        if not digest.in_sequence:
            yield Finding("broken-sequence", thread, "lines of its rollout are missing or repeated")
        if digest.torn:
            yield Finding(
                "torn-tail", thread, "its next write drops what a crash left unfinished", False
            )


def _edges(survey: Survey) -> Iterator[Finding]:
    for node in survey.nodes():
        # The walk reaches every other thread from above.
        if node.depth == 0 and node.thread in survey.edges:
            yield Finding("edge-cycle", node.thread, "its edges lead round in a circle")
    for thread, digest in survey.rollouts.items():
        edge, parent = survey.edges.get(thread), digest.summary.agent.parent
        if edge is not None and edge.parent != parent:
            message = f"its edge names the parent {edge.parent}, and overrules its rollout"
            yield Finding("moved", thread, message, False)
        if edge is not None or thread == ROOT_THREAD or "graph" in survey.unavailable:
            continue
        if digest.summary.turns:
            yield Finding("orphan", thread, "it has no edge; `hocket store adopt` adds one")
        else:
            yield Finding("unfinished-spawn", thread, "it has no edge, and never ran", False)


def _paths(survey: Survey) -> Iterator[Finding]:
    holders: dict[str, ThreadId] = {}
    for node in survey.nodes():
        if node.resumes and (digest := survey.rollouts.get(node.thread)):
            path = digest.summary.agent.path
            if (holder := holders.setdefault(path, node.thread)) != node.thread:
                message = f"it shares {path} with {holder}, so only one of them resumes"
                yield Finding("duplicate-path", node.thread, message)


def _mail(survey: Survey) -> Iterator[Finding]:
    for thread, digest in survey.rollouts.items():
        for mail_id, times in digest.mail_ids.items():
            if times > 1:
                yield Finding("doubled-mail", thread, f"its history has {mail_id} {times} times")
        if any(mail.id in digest.mail_ids for mail in survey.unread.get(thread, ())):
            message = "its next load drops mail that is in its history already"
            yield Finding("unfinished-hand-over", thread, message, False)


def _index(survey: Survey) -> Iterator[Finding]:
    if "index" in survey.unavailable:
        return
    lagging = len(survey.index.keys() - survey.rollouts.keys())
    for thread, digest in survey.rollouts.items():
        stamp, summary = survey.index.get(thread, ("", ""))
        if stamp != digest.stamp:
            lagging += 1
        elif _parse(summary) != digest.summary:
            message = "the index disagrees with its rollout; run `hocket store reindex`"
            yield Finding("wrong-index", thread, message)
    if lagging:
        message = f"the index lags for {lagging:,} of the threads, which only slows a resume"
        yield Finding("lagging-index", None, message, False)


def _parse(summary: str) -> Summary | None:
    with contextlib.suppress(*UNREADABLE):
        return converter.loads(summary, Summary)
    return None
