"""Flaws in how a turn, a step or a Session ends."""

from hocket_actors import StaleStep, Step, Turn
from hocket_actors.actor import Later
from hocket_actors.events import Cause
from hocket_actors.session import AwaitFinal, RunTurn, Session, Stop, WorkerEnded
from hocket_actors.status import INTERRUPTED
from hocket_actors.worker import Worker
from hocket_scenarios.defining import flaw
from hocket_scenarios.flaws.reports import issues


class RecordsEveryInterrupt(Worker):
    async def on_run_turn(self, message: RunTurn) -> None:
        await super().on_run_turn(message)
        if message.scope.cancel_called and not message.scope.cancelled_caught:
            await self.end_turn(self.rollout.turns, INTERRUPTED)


INTERRUPT_ALWAYS_ENDS = flaw(
    "interrupt-always-ends",
    "An interrupt that found the agent running ends the turn, even one that has just completed",
    worker=RecordsEveryInterrupt,
)


class RepliesNameOnlyTheirTurn(Turn):
    def check_current(self, step: Step) -> None:
        if step.turn != self.number:
            raise StaleStep(f"turn {step.turn} of {step.thread} is over")


STEP_UNCHECKED = flaw(
    "step-unchecked",
    "A reply is checked against the current turn, but not against the current step",
    turn=RepliesNameOnlyTheirTurn,
)


class StopsAtOnce(Session):
    def on_stop(self, message: Stop) -> Later | None:
        reply = super().on_stop(message)
        self.on_worker_ended(WorkerEnded())
        return reply


STOP_WITHOUT_DRAINING = flaw(
    "stop-without-draining",
    "A Session reports that it has stopped while its last records are still to be written",
    urls=issues(16300, 19532, 19475),
    session=StopsAtOnce,
)


class NeverEnds(Turn):
    async def end(self) -> None:
        pass


TURN_LEFT_OPEN = flaw(
    "turn-left-open",
    "A task that outlives its turn's behaviour can still write to the rollout",
    turn=NeverEnds,
)


class LetsTheTurnFinish(Session):
    def on_stop(self, message: Stop) -> Later | None:
        if message.cause is Cause.EXIT and self.turn is not None:
            return self.park(AwaitFinal)
        return super().on_stop(message)


EXIT_AWAITS_TURNS = flaw(
    "exit-awaits-turns",
    "Leaving the runtime waits for the turns under way, and drops one that never ends",
    session=LetsTheTurnFinish,
)
