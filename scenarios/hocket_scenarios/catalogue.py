"""Every scenario that `hocket list` shows."""

from hocket import Scenario
from hocket_scenarios.scenarios import concurrent_resume, evict_pending_mail

SCENARIOS: tuple[Scenario, ...] = (
    concurrent_resume.SCENARIO,
    evict_pending_mail.SCENARIO,
)
