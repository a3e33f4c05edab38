"""After a race or a fault, the model takes over whatever state the actors have come to."""

from hocket_actors import Mail, ThreadId
from hocket_actors.session import Save
from hocket_actors.status import RUNNING
from hocket_actors.stores.storage import EdgeStatus
from hocket_actors.thread_manager import ListSessions
from hocket_scenarios.model.driver import Operator
from hocket_scenarios.model.operations import Letter
from hocket_scenarios.model.sequential import Model, Thread
from hocket_scenarios.snapshot import Snapshot


async def undo_failed_reads(operator: Operator, snapshot: Snapshot) -> bool:
    """A failed append stays in the rollout until the next write, and its mail would seem read."""
    undone = False
    for thread, session in (await operator.root.tree.threads.ask(ListSessions())).items():
        history = snapshot.histories.get(thread)
        if history and any(mail in history.mail for mail in snapshot.unread.get(thread, ())):
            if thread in operator.blocked:
                await operator.blocked[thread][0].next_step()
            else:
                await session.ask(Save())
            undone = True
    return undone


async def catch_up(model: Model, operator: Operator, snapshot: Snapshot) -> None:
    """The invariants have judged the snapshot. What follows it is for the model to judge."""
    edges = {edge.child: edge for edge in snapshot.edges}
    known = {agent.thread for agent in operator.agents}
    # A spawn can take effect although its caller never hears of it.
    operator.agents += (snapshot.histories[thread].agent for thread in edges if thread not in known)
    numbers = {agent.thread: number for number, agent in enumerate(operator.agents)}

    def letter(mail: Mail) -> Letter:
        thread, _, turn = mail.id.partition("#")
        answers = (numbers[ThreadId(thread)], int(turn)) if mail.is_result else None
        asker = numbers[mail.reply_to] if mail.reply_to else None
        return Letter(mail.sender, mail.kind, mail.text, asker, answers)

    def request(mail: Mail) -> tuple[int | None, str]:
        sender, _, request_id = mail.id.partition(":")
        return numbers.get(ThreadId(sender)), request_id

    threads = []
    for number, agent in enumerate(operator.agents):
        parent = numbers[agent.parent] if agent.parent else None
        thread = Thread(agent.thread, agent.path, parent, agent.role, agent.request_id)
        thread.open = agent.thread not in edges or edges[agent.thread].status is EdgeStatus.OPEN
        if history := snapshot.histories.get(agent.thread):
            # A crash may leave mail in both places, until its agent is registered again.
            unread = [
                one for one in snapshot.unread.get(agent.thread, ()) if one not in history.mail
            ]
            thread.read, thread.unread = [*map(letter, history.mail)], [*map(letter, unread)]
            thread.requests = {request(one) for one in history.mail + unread if one.has_request_id}
            thread.status = RUNNING if agent.thread in operator.blocked else history.status
            thread.turns = history.turns
            thread.askers = tuple(numbers[asker] for asker in history.requesters)
        else:
            thread.lost, thread.requests = True, model.threads[number].requests
        threads.append(thread)
    model.threads = threads
    model.registry = {one.agent.path: numbers[thread] for thread, one in snapshot.entries.items()}
    model.residents = [numbers[agent.thread] for agent in snapshot.occupancy.residents]
    model.queued = [
        numbers[thread]
        for thread, status in snapshot.statuses.items()
        if status == RUNNING and thread not in operator.blocked
    ]
    model.undecided = len(model.queued) > 1
    # No snapshot shows a Session's settings, so give them all the same.
    model.settings = model.config.settings
    await operator.root.configure(model.settings)
    for thread_id in snapshot.sessions:
        thread = threads[numbers[thread_id]]
        thread.setup = model.settings.setup(thread.role)
        await operator.root.refresh(thread_id)
