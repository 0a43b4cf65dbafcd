"""How `keys`, `approvals`, `pins` and `audit` reach the store that the running gateways share."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from regleta.cli.local import local_gateway, run, say_which_data_folder

if TYPE_CHECKING:
    from regleta.admin.administration import Administration

Answer = TypeVar("Answer")

EVERY_ROW = 2**31


def administer(
    config: Path | None, agent: str | None, work: Callable[[Administration], Awaitable[Answer]]
) -> Answer:
    from regleta.admin.administration import Administration

    gateway = local_gateway(config)
    say_which_data_folder(gateway)

    async def with_the_gateway() -> Answer:
        async with gateway:
            admin = Administration(gateway, gateway.directory.named(agent or "admin"))
            admin.require_admin("request", "the command line")
            return await work(admin)

    return run(with_the_gateway())


def when(moment: datetime | None) -> str:
    return f"{moment:%Y-%m-%d %H:%M:%S}Z" if moment else ""
