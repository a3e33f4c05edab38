"""`--faults lag`: on asyncio, a task may come back late from `sleep(0)`, as it would from I/O."""

from hocket._engine import Part

LAG = "lag"
PART = Part(LAG)
