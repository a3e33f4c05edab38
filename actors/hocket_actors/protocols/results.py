"""M2: on recovery, send the results that a crash kept from being sent, and no others.

The Mailbox forgets a result once it is read, so the recipient's history is what says that it was.
"""

import contextlib

from hocket_actors.errors import CorruptRollout, MissingRollout, NewerFormat
from hocket_actors.identity import Agent, ThreadId, unnamed
from hocket_actors.mail import Mail, result_mail, with_copies
from hocket_actors.mailbox import Peek, Post
from hocket_actors.stores.rollout import History, Summary
from hocket_actors.tree import Tree

Received = dict[ThreadId, set[str]]
"""The results that each agent was seen to have, so that a walk reads a parent's history once."""


async def resend_result(
    tree: Tree, agent: Agent, stored: History | Summary, received: Received
) -> None:
    """Only the last can be missing: a turn's result is stored before the next turn starts."""
    if result := result_mail(agent, stored.turns, stored.status):
        for mail in with_copies(result, stored.requesters):
            if not await _has_arrived(tree, mail, received):
                # The process may have died between writing the turn's end and syncing it.
                await tree.store.sync(agent.thread)
                await tree.mailbox.ask(Post(mail))


async def _has_arrived(tree: Tree, mail: Mail, received: Received) -> bool:
    thread = mail.recipient
    if mail.id not in received.get(thread, ()):
        # Mail moves from the Mailbox to the history, so looking in that order misses none.
        held = list(await tree.mailbox.ask(Peek(unnamed(thread))))
        # One whose history is lost drops any repeat when that history is back and is loaded.
        with contextlib.suppress(MissingRollout, CorruptRollout, NewerFormat):
            held += (await tree.store.read(thread)).mail
        received[thread] = {one.id for one in held if one.is_result}
    return mail.id in received[thread]
