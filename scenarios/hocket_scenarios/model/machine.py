"""A Hypothesis state machine that compares the actors with the model, one operation at a time."""

from concurrent.futures import Future, ThreadPoolExecutor

import trio
import trio.testing
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule

from hocket_actors import DESIGN, Config, Design
from hocket_scenarios.model import strategies
from hocket_scenarios.model.driver import Driver, open_driver
from hocket_scenarios.model.sequential import Model


class RuntimeMachine(RuleBasedStateMachine):
    """Subclass it and set `design` to test another design.

    Hypothesis's rules are synchronous, so the actors live in a Trio run in a second thread.
    """

    design: Design = DESIGN
    model: Model

    def __init__(self) -> None:
        super().__init__()
        self._opened: Future[tuple[Driver, trio.lowlevel.TrioToken]] = Future()
        self._over = trio.Event()
        self._run: Future[None] | None = None

    @initialize(config=strategies.configs())
    def start(self, config: Config) -> None:
        self.model = Model(config)
        thread = ThreadPoolExecutor(1)
        clock = trio.testing.MockClock(autojump_threshold=0)
        self._run = thread.submit(lambda: trio.run(self._serve, config, clock=clock))
        thread.shutdown(wait=False)
        self._run.add_done_callback(lambda run: self._opened.cancel())

    @rule(data=st.data())
    def operate(self, data: st.DataObject) -> None:
        if self.model.undecided:
            return
        operation = data.draw(strategies.operations(self.model))
        driver, token = self._opened.result()
        result = trio.from_thread.run(driver.apply, operation, trio_token=token)
        compared = trio.from_thread.run(
            driver.compare, self.model, operation, result, trio_token=token
        )
        for subject, actual, expected in compared:
            assert actual == expected, f"{subject} is {actual}, and in the model {expected}"

    def teardown(self) -> None:
        if self._run is not None:
            if not self._run.done():
                self._opened.result()[1].run_sync_soon(self._over.set)
            # If an actor crashed, this raises its error.
            self._run.result()

    async def _serve(self, config: Config) -> None:
        async with open_driver(config, self.design) as driver:
            self._opened.set_result((driver, trio.lowlevel.current_trio_token()))
            await self._over.wait()
