"""A mount's `description`, and its `tools` tables: rename, redescribe, hide, mark and fix arguments.

The definitions change here. The catalogue gives the new names, and leaves out what is hidden.
"""

import logging
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from mcp import MCPError

from regleta import naming
from regleta.calls import Call, Next, Result
from regleta.catalogue import Catalogue
from regleta.errors import DENIED, Refused, quoted, suggestion
from regleta.extensions import Config, Extension, Stage, Steps
from regleta.features.guard.arguments import readings
from regleta.features.guard.fixed_schema import without_arguments
from regleta.masking import MASK, Secrets, masked_data
from regleta.mounts.base import Mount
from regleta.mounts.listing import Definition, Kind, Listing
from regleta.pipeline.access import arguments_in
from regleta.pipeline.steps import delivery_of
from regleta.settings.credentials import secrets_in
from regleta.settings.tables import MountConfig, ToolOverride
from regleta.text import is_typo_of

_SEPARATORS = re.compile(r"[\s_./:-]")
# Pydantic quotes the input with its middle cut out, and the rest of a secret matches no known value.
_ECHOED_INPUT = re.compile(r"(?<=input_value=)[^\n]{0,200}?\.\.\.[^\n]{0,200}?(?=, input_type=)")

_CALLER = "{caller}"
_PATH_ARGUMENT = re.compile(r"(?:path|file|filename|dir|directory|folder|url|uri)s?$")
_NOT_ONE_NAME = re.compile(r"[/\\*?\x00-\x1f]|^[. ]*$|^~")

logger = logging.getLogger(__name__)


class _Adapted(NamedTuple):
    given: Listing
    inputs: tuple[object, ...]
    served: Listing


class Overrides(Extension):
    def __init__(self, mounts: Callable[[], Mapping[str, Mount]], secrets: Secrets, *, logs: bool) -> None:
        self._mounts = mounts
        self._secrets = secrets
        self._logs = logs
        self._adapted: dict[str, _Adapted] = {}
        self._counted: tuple[list[Listing], Counter[str]] = ([], Counter())

    def adapt(self, mount: Mount, config: MountConfig, listing: Listing) -> Listing:
        if not (config.description or config.tools):
            return listing
        shared = self._shared_names(listing) if config.description else set()
        has_listed = bool(listing.tools) or mount.state == "ready"
        # As text, because `1 == true` to Python.
        tables = repr({own: dict(table) for own, table in config.tools.items()})
        inputs, known = (config.description, tables, shared, has_listed), self._adapted.get(mount.name)
        if known and known.given is listing and known.inputs == inputs:
            return known.served
        served = _adapted(mount, config, listing, shared)
        if not has_listed:
            served = replace(served, warnings=())
        if known and known.inputs == inputs and known.given.lists[Kind.TOOL] is listing.lists[Kind.TOOL]:
            # Clients are told of each list that is a new object.
            served = replace(served, lists={**served.lists, Kind.TOOL: known.served.lists[Kind.TOOL]})
        self._adapted[mount.name] = _Adapted(listing, inputs, served)
        return served

    def catalogue_replaced(self, old: Catalogue, new: Catalogue) -> None:
        self._adapted = {name: it for name, it in self._adapted.items() if name in self._mounts()}
        for name, section in new.sections.items() if self._logs else ():
            known = old.sections[name].listing.warnings if name in old.sections else ()
            for warning in section.listing.warnings:
                if warning not in known:
                    logger.warning("%s", warning)

    def steps(self, config: Config) -> Steps:
        if any(tool.fixed for mount in config.mounts.values() for tool in mount.config.tools.values()):
            yield Stage.FIXED, self._fix_arguments

    async def _fix_arguments(self, call: Call, next: Next) -> Result:
        entry = delivery_of(call).matches[0]
        if not (entry.override and entry.override.fixed):
            return await next(call)
        fixed = _filled(entry.override.fixed, call)
        _refuse_own_values(call, fixed, entry.definition)
        call = replace(call, arguments={**call.arguments, **fixed})
        try:
            result = await next(call)
        except MCPError as error:
            told = self._without_secrets([error.message, error.data], fixed)
            if told == [error.message, error.data]:
                raise
            raise MCPError(error.code, *told) from None
        if result.get("isError"):
            result |= {
                key: self._without_secrets(result[key], fixed)
                for key in ("content", "structuredContent")
                if key in result
            }
        return result

    def _without_secrets(self, error: Any, fixed: Mapping[str, Any]) -> Any:
        """Errors often quote their input, so here even a secret too short to mask in results is masked."""
        if not any(secrets_in(fixed)) and self._secrets.mask_known(text := repr(fixed)) == text:
            return error
        return masked_data(error, lambda text: self._secrets.mask_known(_ECHOED_INPUT.sub(MASK, text)))

    def _shared_names(self, listing: Listing) -> set[str]:
        """Of its tools, those that another mount has too."""
        listings = [mount.listing for mount in self._mounts().values()]
        if list(map(id, listings)) != list(map(id, self._counted[0])):
            self._counted = listings, Counter(name for it in listings for name in it.tools)
        return {name for name in listing.tools if self._counted[1][name] > 1}


def _filled(value: Any, call: Call, argument: str = "") -> Any:
    """With the caller's name. Always a copy, as a middleware or a plugin may change what it is given."""
    if isinstance(value, dict):
        return {key: _filled(inner, call, key) for key, inner in value.items()}
    if isinstance(value, list):
        return [_filled(inner, call, argument) for inner in value]
    if not (isinstance(value, str) and _CALLER in value):
        return value
    if _leaves_its_place(call.agent.name, value, argument):
        raise Refused(
            f"{call.name} has not run: your name, {quoted(call.agent.name)}, cannot be a part of the path "
            f"in its fixed argument {quoted(argument)}. Ask an admin.",
            DENIED,
        )
    return value.replace(_CALLER, call.agent.name)


def _leaves_its_place(name: str, template: str, argument: str) -> bool:
    """In `/home/{caller}`, the names `..` and `ana/private` would lead to the files of others."""
    if "://" in template and "#" in name:
        return True
    if "/" in template or "\\" in template or _PATH_ARGUMENT.search(_folded(argument)):
        return any(map(_NOT_ONE_NAME.search, readings(name)))
    # Any other text may still be a relative path.
    return any(it.startswith("/") or ".." in it.split("/") for it in readings(name))


def _refuse_own_values(call: Call, fixed: Collection[str], tool: Definition) -> None:
    """Some servers read `ENV` as `env`, or `dryRun` as `dry_run`, and take whichever comes first."""
    taken = set(map(_folded, fixed))
    if suspects := [name for name in call.arguments if _folded(name) in taken]:
        open_to_callers = arguments_in(tool["inputSchema"])
        for name in suspects:
            if name not in open_to_callers:
                message = f"{call.name} has not run: the argument {quoted(name)} is not yours to set."
                raise Refused(f"{message} Leave it out.", DENIED)


def _folded(name: str) -> str:
    return _SEPARATORS.sub("", name).casefold()


def _adapted(mount: Mount, config: MountConfig, listing: Listing, shared: Collection[str]) -> Listing:
    match = _Match(mount, config.tools, listing)
    about = (config.description or "").strip()
    tools = []
    for own, tool in listing.tools.items():
        override = match.overrides.get(own)
        # Many clients show the model no instructions, so two `query` tools must differ by themselves.
        if own in shared and about:
            parts = tool.get("description"), f"About {mount.name}: {about}"
            tool = tool | {"description": "\n\n".join(filter(None, parts))}
        tools.append(_overridden(tool, override) if override else tool)
    return replace(
        listing,
        lists={**listing.lists, Kind.TOOL: tools},
        instructions="\n\n".join(filter(None, (about, listing.instructions))) or None,
        description=about or None,
        overrides=match.overrides,
        warnings=match.warnings,
    )


def _overridden(tool: Definition, override: ToolOverride) -> Definition:
    tool = dict(tool)
    if override.name not in (None, tool["name"]):
        # Titles repeat the old name, and clients show them in place of the new one.
        tool.pop("title", None)
        for key in ("annotations", "inputSchema", "outputSchema"):
            if isinstance(tool.get(key), dict):
                tool[key] = {name: value for name, value in tool[key].items() if name != "title"}
    if override.description is not None:
        tool["description"] = override.description
    if override.read_only is not None:
        tool["annotations"] = (tool.get("annotations") or {}) | {"readOnlyHint": override.read_only}
        if override.read_only:
            tool["annotations"].pop("destructiveHint", None)
    if override.fixed:
        tool["inputSchema"] = without_arguments(tool["inputSchema"], override.fixed)
    return tool


class _Match:
    """Which of a mount's tools each table is about, and what does not fit."""

    def __init__(self, mount: Mount, tables: Mapping[str, ToolOverride], listing: Listing) -> None:
        self._mount = mount.name
        self._tools = listing.tools
        # Also those that a pin withholds, or that are left out as invalid: their tables are not misspelt.
        self._names = mount.listing.tools.keys() | mount.listing.originals.keys()
        self.overrides = {own: table for own, table in tables.items() if own in self._names}
        self.warnings: list[str] = []
        for own, table in self.overrides.items():
            if table.fixed and own in self._tools:
                self.overrides[own] = table.model_copy(update={"fixed": self._as_declared(own, table.fixed)})
        for written, table in tables.items():
            if written not in self._names:
                self._apply_as_meant(written, table)
        self._settle_collisions()

    def _warn(self, table: str, problem: str) -> None:
        self.warnings.append(f"In mounts.{self._mount}.tools, {table!r} {problem}")

    def _declared(self, own: str) -> set[str]:
        return set(arguments_in(self._tools[own]["inputSchema"])) if own in self._tools else set()

    def _as_declared(self, own: str, fixed: Mapping[str, Any]) -> dict[str, Any]:
        values: dict[str, Any] = {}
        for name, value in fixed.items():
            meant = self._arguments_meant(own, name, fixed)
            values |= dict.fromkeys(meant or [name], value)
            if meant != [name]:
                instead = f" It fixes {', '.join(map(quoted, meant))} instead."
                hint = instead if meant else suggestion(name, self._declared(own))
                self._warn(own, f"fixes {name!r}, which the tool does not declare.{hint}")
        return values

    def _arguments_meant(self, own: str, written: str, fixed: Collection[str]) -> list[str]:
        """`dryRun` fixes `dry_run` and `evn` fixes `env`, which would otherwise stay open to callers."""
        if written in (declared := self._declared(own)):
            return [written]
        name, still_open = _folded(written), sorted(declared.difference(fixed))
        same = [it for it in still_open if _folded(it) == name]
        # Where a tool asks for further arguments, an undeclared name is no sign of a slip.
        if (
            same
            or len(name) < 3
            or not declared
            or self._tools[own]["inputSchema"].get("additionalProperties")
        ):
            return same
        return [it for it in still_open if is_typo_of(name, _folded(it))]

    def _apply_as_meant(self, written: str, table: ToolOverride) -> None:
        """What restricts a tool must not lapse by a slip. What renames or opens one is only reported."""
        covered = []
        for own in sorted(self._meant_by(written)):
            known = self.overrides.get(own, ToolOverride())
            # A value may be a secret, so a guess sends it only to a tool that asks for it.
            fixed = {
                meant: value
                for name, value in table.fixed.items()
                for meant in self._arguments_meant(own, name, table.fixed)
            }
            limits: dict[str, Any] = {"fixed": fixed | known.fixed} if fixed else {}
            limits |= {"hidden": True} if table.hidden else {}
            limits |= {"read_only": False} if table.read_only is False else {}
            if limits:
                self.overrides[own] = known.model_copy(update=limits)
                covered.append(quoted(own))
        if covered:
            self._warn(written, f"matches no tool, so it restricts {', '.join(covered)}. Write that instead.")
        else:
            self._warn(written, f"matches no tool.{suggestion(written, self._names)}")

    def _meant_by(self, written: str) -> set[str]:
        """By its public or new name, in another case, as a glob, or else with one typo."""
        spellings = [(it, own) for own in self._names for it in self._spellings(own)]
        wanted = _folded(written)
        # The closest reading alone counts, or `delete_*` would hide `deleted_deals` too.
        return (
            {own for it, own in spellings if fnmatchcase(it.lower(), written.lower())}
            or {own for it, own in spellings if fnmatchcase(_folded(it), wanted)}
            or {own for it, own in spellings if is_typo_of(wanted, _folded(it))}
        )

    def _spellings(self, own: str) -> Iterator[str]:
        for name in {own, (own in self.overrides and self.overrides[own].name) or own}:
            yield from (name, naming.full_name(self._mount, name))

    def _settle_collisions(self) -> None:
        """The config's name wins, so that a server cannot take it over by adding a tool."""
        for own, table in list(self.overrides.items()):
            rival = table.name or own
            its = self.overrides.get(rival, ToolOverride())
            if rival != own and rival in self._tools and not (table.hidden or its.hidden or its.name):
                self.overrides[rival] = ToolOverride(hidden=True)
                self._warn(
                    own, f"takes the name of the tool {rival!r}, which is hidden. Rename that one too."
                )
