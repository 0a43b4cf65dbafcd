"""Argument rules: a tool runs only with values that one of the caller's grants allows.

The gateway cannot know how a server reads a value, so the value must be allowed in each likely reading.
"""

import asyncio
import json
import posixpath
import re
import unicodedata
from collections.abc import Callable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache, partial
from typing import Any
from urllib.parse import unquote

from regleta.auth.authentication import Agents
from regleta.auth.policy import WILDCARD, Policy
from regleta.calls import ArgumentRule, Call, Caller, Next, Result
from regleta.errors import DENIED, Refused
from regleta.extensions import Config, Extension, Stage, Steps
from regleta.pipeline.access import argument_rules, declared_arguments, folded, rules_passed
from regleta.pipeline.steps import delivery_of

MOST_ITEMS = 10_000
LONGEST_PATH = 4096
_LONGEST_ON_THE_LOOP = 2000

_CONTROL = re.compile(r"[\x00-\x1f\x7f\x85\u2028\u2029]")
_CLIMBS = re.compile(r"(?<![^/])\.\.(?![^/?#;])")
# With one of these, a file system and a URL parser resolve `..` differently.
_URL_SYNTAX = re.compile(r"//|[?#;]")
_AUTHORITY = re.compile(r"[^/]*://[^/]*")
_IGNORED_IN_URLS = str.maketrans("", "", "\t\r\n")
_STARS_IN_A_NAME = re.compile(r"(?<=[^/*])\*\*+|\*\*+(?=[^/*])")


class ArgumentRules(Extension):
    def __init__(self, policy_of: Callable[[Caller], Policy]) -> None:
        self._policy_of = policy_of

    def steps(self, config: Config) -> Steps:
        if any(part.arguments for grants in config.agents.all_grants for part in grants.parts):
            yield Stage.RULES, (check := partial(self._check, config.agents))
            # Middleware may change the arguments, and a plugin may bring some while a call waits.
            plugins = [mount for mount in config.mounts.values() if mount.config.plugin]
            approves = any(grants.approve for grants in config.agents.all_grants)
            if approves or any(mount.middleware or mount.state != "ready" for mount in plugins):
                yield Stage.RECHECK, check

    async def _check(self, agents: Agents, call: Call, next: Next) -> Result:
        delivery = delivery_of(call)
        entry = delivery.matches[0]
        if not (choices := argument_rules(self._policy_of(delivery.caller), entry, call.arguments)):
            return await next(call)
        declared = declared_arguments(entry)
        if _is_large(call.arguments, choices):
            broken = await asyncio.to_thread(_broken_rules, choices, call.arguments, declared)
        else:
            broken = _broken_rules(choices, call.arguments, declared)
        if broken:
            wanted = " Or else, ".join(dict.fromkeys(map(_requirement, broken)))
            why = " ".join(dict.fromkeys(_reason(rule, agents, delivery.caller) for rule in broken))
            raise Refused(f"{call.name} is not allowed with these arguments. {wanted}", DENIED, reason=why)
        with rules_passed(entry):
            return await next(call)


def _reason(rule: ArgumentRule, agents: Agents, caller: Caller) -> str:
    tables = agents.sources(agents.renewed(caller)).items()
    holders = [f"[{name}]" for name, it in tables if rule.argument in it.arguments.get(rule.tools, ())]
    where = f" of {', '.join(holders)}" if holders else ""
    return f"Refused by the rule on `{rule.argument}` for {rule.tools!r} in `arguments`{where}."


def _requirement(rule: ArgumentRule) -> str:
    """It does not repeat the value, which may be a fixed argument that the caller must not see."""
    if not rule.patterns:
        return f"No value of `{rule.argument}` is allowed."
    allowed = ", ".join(f'"{pattern}"' for pattern in rule.patterns)
    as_path = " as an absolute path," if all(it.startswith("/") for it in rule.patterns) else ""
    return f"`{rule.argument}` must be given,{as_path} and match one of: {allowed}."


def _is_large(given: Mapping[str, Any], choices: Sequence[Sequence[ArgumentRule]]) -> bool:
    ruled = {folded(rule.argument) for rules in choices for rule in rules}
    if len(given) > 50:
        return True
    values = [value for name, value in given.items() if folded(name) in ruled]
    has_many = any(isinstance(value, list | dict) and len(value) > 20 for value in values)
    return has_many or sum(len(str(value)) for value in values) > _LONGEST_ON_THE_LOOP


def _broken_rules(
    choices: Sequence[Sequence[ArgumentRule]], given: Mapping[str, Any], declared: Mapping[str, Any]
) -> list[ArgumentRule]:
    """The first that each grant's rules find broken. Empty if one grant allows the call."""
    broken = []
    for rules in choices:
        if not (rule := next((it for it in rules if not _holds(it, given, declared)), None)):
            return []
        broken.append(rule)
    return broken


def _holds(rule: ArgumentRule, given: Mapping[str, Any], declared: Mapping[str, Any]) -> bool:
    """Some servers take `Path` for `path`, and `repoPath` for `repo_path`, so a rule binds each spelling."""
    wanted = folded(rule.argument)
    return all(
        admits(rule.patterns, given.get(name), is_text=_is_text(declared.get(name)))
        for name in {*declared, *given}
        if folded(name) == wanted
    )


def _is_text(schema: object) -> bool:
    return isinstance(schema, dict) and schema.get("type") == "string"


def admits(patterns: Sequence[str], value: object, *, is_text: bool = False) -> bool:
    """An empty list is refused, as it often means everything."""
    if isinstance(value, str) and not is_text and not _admits_as_json(patterns, value):
        return False
    items = value if isinstance(value, list | tuple) else [value]
    return 0 < len(items) <= MOST_ITEMS and all(
        (text := _as_text(item)) is not None and any(_matches(pattern, text) for pattern in patterns)
        for item in items
    )


def _admits_as_json(patterns: Sequence[str], text: str) -> bool:
    """The SDK's servers parse a list, an object or null that is sent as text."""
    if not text.lstrip().startswith(("[", "{", "null")):
        return True
    try:
        parsed = json.loads(text)
    except RecursionError:
        return False
    except ValueError:
        return True
    return admits(patterns, parsed)


def _as_text(item: object) -> str | None:
    if isinstance(item, float) and item.is_integer():
        item = int(item)
    if isinstance(item, int | float):
        return json.dumps(item)
    return item if isinstance(item, str) else None


def _matches(pattern: str, text: str) -> bool:
    if pattern.startswith("/"):
        return len(text) <= LONGEST_PATH and all(
            _matches_path(*reading) for reading in set(zip(readings(pattern), readings(text), strict=True))
        )
    return text == pattern or _matches_text(pattern, text)


def readings(text: str) -> Iterator[str]:
    """As sent; trimmed; with Windows' separators; decoded once, and twice; and with plain dots."""
    yield text
    yield (text := text.strip().strip("'\""))
    yield text.replace("\\", "/")
    yield (text := unquote(text))
    yield text.replace("\\", "/")
    yield (text := unquote(text).replace("\\", "/"))
    yield unicodedata.normalize("NFKC", text)


def _matches_text(pattern: str, text: str) -> bool:
    if "\0" in text or ("**" not in pattern and _CONTROL.search(text)) or not fnmatchcase(text, pattern):
        return False
    if not pattern.strip("*"):
        return True
    # Text may be a relative path or a URL, where a wildcard must not lead to another folder or host.
    if any(_CLIMBS.search(it.translate(_IGNORED_IN_URLS)) for it in set(readings(text))):
        return False
    if (site := _AUTHORITY.match(pattern)) and WILDCARD.search(site[0]):
        given = _AUTHORITY.match(re.sub(r"[?#\\]", "/", text))
        return bool(given and fnmatchcase(given[0], site[0]))
    return True


def _matches_path(pattern: str, path: str) -> bool:
    if not path.startswith("/") or _CONTROL.search(path):
        return False
    if _CLIMBS.search(path) and _URL_SYNTAX.search(path):
        return False
    names = _names(path)
    return any(_fits(runs, names) for runs in _parsed(pattern))


def _names(path: str) -> list[str]:
    """`//host/share` keeps an empty first name, so that it is not `/host/share`."""
    resolved = posixpath.normpath(path)
    return [] if resolved == "/" else resolved.split("/")[1:]


@lru_cache(4096)
def _parsed(pattern: str) -> list[list[list[str]]]:
    """Each way to read the pattern, as the runs of names between its `**`."""
    if _STARS_IN_A_NAME.search(pattern):
        ways = (_STARS_IN_A_NAME.sub(stars, pattern, count=1) for stars in ("*", "*/**/*"))
        return [runs for way in ways for runs in _parsed(way)]
    runs: list[list[str]] = [[]]
    for name in _names(pattern):
        if name == "**":
            runs.append([])
        else:
            runs[-1].append(name)
    return [runs]


def _fits(runs: Sequence[Sequence[str]], names: Sequence[str]) -> bool:
    """Each middle run takes the first place that fits it, so nothing is tried twice."""

    def fits_at(run: Sequence[str], start: int) -> bool:
        return all(map(fnmatchcase, names[start : start + len(run)], run))

    if len(runs) == 1:
        return len(runs[0]) == len(names) and fits_at(runs[0], 0)
    first, *middle, last = runs
    start, end = len(first), len(names) - len(last)
    if start > end or not (fits_at(first, 0) and fits_at(last, end)):
        return False
    for run in middle:
        place = next((at for at in range(start, end - len(run) + 1) if fits_at(run, at)), None)
        if place is None:
            return False
        start = place + len(run)
    return True
