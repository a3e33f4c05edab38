"""A child has its ThreadId before it has its name, and only its spawner's depth is checked."""

from hocket_actors.codex.writers import WriterBusy
from hocket_actors.registry import Entry, Registry, ReserveChild, ReserveStored


class CodexRegistry(Registry):
    def on_reserve_child(self, message: ReserveChild) -> Entry:
        """Reserves nothing yet: `ReserveStored` follows."""
        return Entry(self.new_child(message))

    def on_reserve_stored(self, message: ReserveStored) -> Entry:
        agent = message.agent
        self.check_count(agent)
        if (entry := self.entries.get(agent.thread)) is None:
            return self.add(Entry(agent, last_status=message.status))
        if entry.committed:
            return entry
        raise WriterBusy(agent)
