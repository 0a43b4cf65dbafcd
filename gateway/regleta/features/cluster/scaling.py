"""Which settings cannot work, or work differently, when several processes serve."""

from collections.abc import Iterator

from regleta.errors import ConfigError
from regleta.settings.model import Settings


def check_scaling(settings: Settings) -> None:
    if problems := list(_problems(settings)):
        raise ConfigError("\n".join(problems))


def scaling_warnings(settings: Settings) -> Iterator[str]:
    if settings.workers == 1:
        if settings.redis_url and (isolated := _isolated(settings)):
            yield (
                f"Each replica gives an agent a server of its own for {', '.join(isolated)}. "
                "If such a server keeps state between calls, have the balancer route by Authorization."
            )
        return
    if not settings.redis_url:
        yield (
            "With no redis_url, a resource update reaches only the clients of the worker that saw it, and "
            "the answer to an older server's question is refused unless it comes to the worker that asked. "
            "The task of a plugin or a stdio server must end within its mount's timeout."
        )
    for name, mount in settings.mounts.items():
        # A stdio server runs once for each worker, so its limit holds.
        if mount.enabled and mount.kind != "stdio" and "max_concurrency" in mount.model_fields_set:
            yield (
                f"mounts.{name}.max_concurrency holds for each worker, so up to "
                f"{mount.max_concurrency * settings.workers} calls run at once."
            )


def _problems(settings: Settings) -> Iterator[str]:
    workers = f"workers = {settings.workers}"
    if settings.legacy_sessions and (settings.workers > 1 or settings.redis_url):
        yield (
            f"legacy_sessions cannot go with {workers if settings.workers > 1 else 'redis_url'}: a session "
            "lives in one process, and its next request may reach another. Turn it off (older clients "
            "are still served, without sessions), or run one worker with no redis_url."
        )
    if settings.workers == 1:
        return
    for heading, table in settings.grant_tables().items():
        if table.rate and not settings.redis_url:
            yield (
                f"{heading}.rate cannot go with {workers} and no redis_url: each worker would let "
                "a whole burst through before it heard of the others. Set redis_url, or workers = 1."
            )
    for name in _isolated(settings):
        yield (
            f'mounts.{name}.isolation = "agent" cannot go with {workers}: an agent would get a server '
            "in each worker, and lose its state between calls. Set workers = 1, or serve that mount "
            "from a gateway of its own."
        )


def _isolated(settings: Settings) -> list[str]:
    return [name for name, mount in settings.mounts.items() if mount.enabled and mount.isolation == "agent"]
