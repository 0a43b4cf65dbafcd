"""Reads the settings' patterns against the catalogue.

A slip in `allow` or `approves` grants too little, and is only reported. One in `deny` or `approve` would let
calls through, so such an entry also covers what it must have meant.
"""

import glob
import re
from bisect import bisect_left
from collections.abc import Collection, Iterator, Mapping
from functools import cache, cached_property, lru_cache
from itertools import chain
from urllib.parse import unquote

from regleta import naming
from regleta.auth.authentication import MOST_POLICIES
from regleta.auth.policy import WILDCARD, Policy, Rules
from regleta.catalogue import Catalogue, Entry, Section, View
from regleta.errors import suggestion
from regleta.features.rule_review.arguments import ArgumentReview
from regleta.mounts.listing import Kind
from regleta.settings import Settings
from regleta.text import one_edit_apart

_WORD = re.compile(r"[a-z0-9]+")
_DIGITS = re.compile(r"\d+")
_PLACEHOLDER = re.compile(r"\{[^{}]*\}")
_WRONG_SEPARATOR = re.compile(r"^([a-z0-9-]+?)(?:__|[./:-])(?=[^/:]*$)")
# Shorter words are often one letter apart by chance, as `get` and `git` are.
_SHORTEST_MISSPELT_WORD = 4


class Review:
    """Of one catalogue, whose names it indexes when first asked. Any thread may ask."""

    def __init__(
        self, catalogue: Catalogue, plugins: Mapping[str, str | None], base: "Review | None" = None
    ) -> None:
        """`plugins` has every mount, with its plugin's name if it has one.

        `base` is of the catalogue's base, whose names are then not indexed again.
        """
        self._base = base
        self._catalogue = catalogue
        self._plugins = plugins
        self.is_whole = all(section.mount.state != "starting" for section in catalogue.sections.values())
        self._meanings: dict[str, list[str]] = {}
        self.as_meant = lru_cache(MOST_POLICIES)(self._as_meant)
        self._arguments = ArgumentReview(catalogue, self._meaning)

    def _as_meant(self, policy: Policy) -> Policy:
        deny, approve = (
            [meant for pattern in rules.patterns for meant in (pattern, *self._meaning(pattern))]
            for rules in (policy.deny, policy.approve)
        )
        return policy.restricted_by(deny, approve).with_rules(self._arguments.as_meant)

    def warnings(self, settings: Settings) -> Iterator[str]:
        tables = settings.grant_tables()
        for heading, warnings in self.restriction_warnings(settings).items():
            yield from self._idle(f"{heading}.allow", tables[heading].allow)
            yield from warnings
        renamed = [it.original_name for it in self._catalogue.entries[Kind.TOOL].values() if it.override]
        others = [it for it in settings.audit_arguments if not Rules([it]).cover("", *renamed)]
        yield from self._idle("audit_arguments", others)

    def restriction_warnings(self, settings: Settings) -> dict[str, list[str]]:
        """By table: each entry of `deny`, `approve` and `arguments` that covers less or more than it says.

        Also each of `approves` that matches nothing, as requests would wait for someone who never sees them.
        """
        remark_on = cache(self._remark)
        return {
            heading: [
                f"In {heading}.{key}, {pattern!r} {remark}"
                for key, patterns in (
                    ("deny", table.deny),
                    ("approve", table.approve),
                    ("arguments", table.arguments),
                )
                for pattern in patterns
                if (remark := remark_on(pattern))
            ]
            + list(self._arguments.warnings(heading, table))
            + list(self._idle(f"{heading}.approves", list(filter(self._needs_a_listing, table.approves))))
            for heading, table in settings.grant_tables().items()
        }

    def _needs_a_listing(self, pattern: str) -> bool:
        return not (self._awaits_its_mount(pattern) or Rules([pattern]).cover_scripts)

    def _remark(self, pattern: str) -> str | None:
        if meant := self._meaning(pattern):
            named_plugin = set(meant) <= set(self._on_mounts(pattern.lower()))
            slip = "names a plugin in place of its mount" if named_plugin else "matches nothing"
            return f"{slip}, so it covers {_listed(meant)}. Write that instead."
        if not self._matches(pattern.lower()):
            return None if self._awaits_its_mount(pattern.lower()) else "matches nothing."
        exact = Rules([pattern])
        more = {
            name
            for spelling in self._matching(pattern.lower())
            for entry in self._entries[spelling]
            if not exact.cover(entry.mount, name := entry.name, *_public_names(entry))
        }
        if pattern.lower() in self._plugins and pattern not in self._plugins:
            more = {pattern.lower()}
        renamed = (it for name in more for it in self._entries.get(name.lower(), ()))
        which = "former names" if any(it.bare_name != it.own_name for it in renamed) else "bare names"
        return f"covers {_listed(more)}, as {which} and any letter case match." if more else None

    def _idle(self, setting: str, patterns: list[str]) -> Iterator[str]:
        for pattern in patterns:
            granted = View(self._catalogue, Policy([pattern]))
            if not (pattern in self._plugins or granted.sections() or granted.find(*_example(pattern))):
                everything = View(self._catalogue, Policy(["*"]))
                names = [*self._plugins, *(entry.name for kind in Kind for entry in everything.listed(kind))]
                meant = [entry.name for kind in Kind for entry in everything.find(kind, pattern)]
                tools = everything.listed(Kind.TOOL)
                meant += [entry.name for entry in tools if pattern in entry.other_names]
                hint = f" Did you mean {meant[0]!r}?" if meant else suggestion(pattern, names)
                yield f"In {setting}, {pattern!r} matches nothing.{hint}"
            elif "{" in pattern:
                yield f"In {setting}, {pattern!r} matches a template but none of its URIs. Use * for {{}}."

    def _meaning(self, pattern: str) -> list[str]:
        """The patterns that this one was meant as, if it is a slip."""
        if pattern not in self._meanings:
            written = _PLACEHOLDER.sub("*", pattern.lower())
            readings = [written, *self._on_mounts(written)]
            if not any(map(self._matches, readings)) and not any(map(self._awaits_its_mount, readings)):
                corrected = {near for reading in readings for near in self._corrections(reading)}
                readings += [it for near in corrected for it in (near, *self._on_mounts(near))]
            meant = {it for it in readings if it != pattern.lower() and self._matches(it)}
            if not any(next(self._matching(it), None) for it in readings):
                meant.update(near for it in readings for near in self._listed_near(it))
            self._meanings[pattern] = sorted(meant)
        return self._meanings[pattern]

    def _on_mounts(self, pattern: str) -> Iterator[str]:
        """With each mount of a plugin in place of the plugin's name, unless a mount has that name."""
        scheme, rest = naming.split_scheme(pattern)
        for mount, plugin in self._plugins.items():
            for name in {plugin.lower(), naming.as_mount_name(plugin)} if plugin else ():
                if name in self._plugins or not rest.startswith(name):
                    continue
                tail = rest.removeprefix(name)
                if scheme and tail[:1] in ("/", "*"):
                    # A plugin may take its URIs' scheme from its mount's name too.
                    for own in {scheme, scheme.replace(name, mount)}:
                        yield f"{own}{mount}/{tail.removeprefix('/')}"
                elif not scheme and tail in ("", "*"):
                    yield mount
                elif not scheme and tail[0] in ("_", "*"):
                    yield f"{mount}_{tail.removeprefix('_')}"

    def _corrections(self, pattern: str) -> Iterator[str]:
        """What is one typo away. A glob must name a mount, or `*kill*` would come to cover `*bill*`."""
        is_glob = WILDCARD.search(pattern)
        if not is_glob:
            names = (*(self._base._entries if self._base else ()), *self._entries, *self._owners)
            names += (naming.PUBLIC_RUN_CODE,)
            yield from (glob.escape(name) for name in names if one_edit_apart(pattern, name))
        nearby = [_WRONG_SEPARATOR.sub(r"\1_", pattern), *self._respelt(pattern)]
        yield from (near for near in nearby if _mount_named(near) in self._owners)

    def _listed_near(self, pattern: str) -> Iterator[str]:
        """A template fits a misspelt URI too, so the listed ones tell what was meant.

        One with other digits, as `2025.md` beside `2024.md`, is no slip.
        """
        if not any(section.entries[Kind.RESOURCE] for section in self._serving(pattern)):
            return
        # A page without its suffix, and a folder without its `*`.
        nearby = [f"{pattern}.*", f"{pattern.rstrip('/')}/*", *self._respelt(pattern)]
        for near in nearby:
            if _DIGITS.findall(near) == _DIGITS.findall(pattern) and next(self._matching(near), None):
                yield near

    def _respelt(self, pattern: str) -> Iterator[str]:
        for written in _WORD.finditer(pattern):
            for word in self._words:
                if one_edit_apart(written[0], word) and _is_no_chance(written[0], word):
                    yield pattern[: written.start()] + word + pattern[written.end() :]

    def _awaits_its_mount(self, pattern: str) -> bool:
        """Whether it names a mount that lists nothing yet, so that there is nothing to guess from."""
        mount = _mount_named(pattern)
        section = self._catalogue.sections.get(mount)
        return mount in self._plugins and not (
            section and not section.mount.stands_in and any(section.entries.values())
        )

    def _matches(self, pattern: str) -> bool:
        if pattern in self._plugins or pattern == "*" or next(self._matching(pattern), None):
            return True
        return bool(self._serving(pattern)) or Rules([pattern]).cover_scripts

    def _serving(self, pattern: str) -> list[Section]:
        """A template stands for URIs that are in no list."""
        _, uri = _example(pattern)
        mount, own = naming.split_public_uri(uri) or ("", "")
        sections = self._catalogue.sections.items() if ":" in uri else ()
        return [it for name, it in sections if it.has_uri(uri) or (name == mount and it.has_uri(own))]

    def _matching(self, pattern: str) -> Iterator[str]:
        if self._base:
            yield from self._base._matching(pattern)
        head, rules = WILDCARD.split(unquote(pattern), 1)[0], Rules([pattern], any_case=True)
        for index in range(bisect_left(self._sorted, head), len(self._sorted)):
            if not (name := self._sorted[index]).startswith(head):
                return
            if rules.cover("", name):
                yield name

    @cached_property
    def _entries(self) -> dict[str, list[Entry]]:
        """By each name that a restriction may use, decoded and in lower case."""
        found: dict[str, list[Entry]] = {}
        for section in self._catalogue.own if self._base else self._catalogue.sections.values():
            for entry in chain(*section.entries.values(), section.hidden.values()):
                for name in {unquote(name).lower() for name in entry.all_names}:
                    found.setdefault(name, []).append(entry)
        return found

    @cached_property
    def _sorted(self) -> list[str]:
        return sorted(self._entries)

    @cached_property
    def _owners(self) -> set[str]:
        """The names of the mounts and of their plugins."""
        return {*self._plugins, *map(naming.as_mount_name, filter(None, self._plugins.values()))}

    @cached_property
    def _words(self) -> set[str]:
        words = {word for name in (*self._entries, *self._owners) for word in _WORD.findall(name)}
        return words | self._base._words if self._base else words


def _public_names(entry: Entry) -> Iterator[str]:
    yield entry.full_name
    yield unquote(entry.name)
    yield from map(entry.section.public_uri, entry.section.aliases.get(entry.own_name, ()))


def _mount_named(pattern: str) -> str:
    return naming.apparent_mount(WILDCARD.split(pattern, 1)[0], is_uri=":" in pattern)


def _example(pattern: str) -> tuple[Kind, str]:
    """A URI that the pattern would match."""
    return Kind.RESOURCE, re.sub(r"[*?]", "x", pattern)


def _listed(names: Collection[str]) -> str:
    shown = ", ".join(map(repr, sorted(names)[:3]))
    return shown if len(names) <= 3 else f"{shown} and {len(names) - 3} more"


def _is_no_chance(written: str, word: str) -> bool:
    long_enough = max(len(written), len(word)) >= _SHORTEST_MISSPELT_WORD
    return not word.isdigit() and (long_enough or sorted(written) == sorted(word))
