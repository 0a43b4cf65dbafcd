"""What links an inner call to the calls that it was made in, and keeps them from waiting for each other."""

from contextvars import ContextVar
from typing import NamedTuple

from regleta.mounts.base import FairSemaphore


class Nesting(NamedTuple):
    """What an inner call inherits from those around it."""

    depth: int = 0
    held: frozenset[FairSemaphore] = frozenset()
    """Those in which they hold a slot."""
    spare: FairSemaphore | None = None
    """One slot, which the nearest of them lends to its inner calls."""
    skipped: frozenset[str] = frozenset()
    """The mounts whose middleware made one of these calls. Run again, it would make it without end."""


_OUTERMOST = Nesting()

nesting: ContextVar[Nesting] = ContextVar("regleta.nesting", default=_OUTERMOST)


async def wait_for_slot(slots: FairSemaphore, agent: str) -> FairSemaphore:
    """Take a slot of a full mount, and give the semaphore to release it to.

    An inner call takes the spare instead if the mount's calls wait, however indirectly, for those around it.
    """
    _, held, spare, _ = nesting.get()
    if spare and _waits_for(slots, held):
        await spare.acquire(agent)
        return spare
    for it in held:
        it.holders_await[slots] += 1
    try:
        await slots.acquire(agent)
    finally:
        for it in held:
            it.holders_await[slots] -= 1
            if not it.holders_await[slots]:
                del it.holders_await[slots]
    return slots


def _waits_for(slots: FairSemaphore, held: frozenset[FairSemaphore]) -> bool:
    """It ends, because no wait that would close a circle is ever noted."""
    return slots in held or any(_waits_for(awaited, held) for awaited in slots.holders_await)
