"""A simulated network, on which every socket that a run opens lives. Nothing reaches a real one.

It stands in for the kernel, below the standard library, so that Trio, AnyIO and blocking code meet
on it unchanged. `sockets`, `names`, `system_calls` and `tls` take the calls over,
`calls` gives them Python's form, and `tcp`, `udp` and `unix` behave as Linux does. `wires` carries
packets and their faults, and `hosts` is the public side.
"""

from hocket._engine import Part, Patches
from hocket._world.network import names, simulation, sockets, system_calls, tls


class NetworkPart(Part):
    def install(self, patches: Patches) -> None:
        for module in (sockets, names, system_calls, tls):
            module.install(patches)
        later: Patches | None = patches.enter_context(Patches())

        def prepare(made: simulation.Simulation) -> None:
            nonlocal later
            if later is not None:
                system_calls.install_for_descriptors(later)
                later = None
            sockets.forget_after(made)
            made.run.assume(
                "network",
                "it is simulated, and nothing depends on which free port is picked or on the "
                "exact size of a buffer",
            )

        patches.replace(simulation, "on_first_use", [prepare])


PART = NetworkPart(simulation.FAULT, budgeted=True)
