"""Reads argument rules against the tools' schemas. A slip in one would leave a tool with no limit."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence

from regleta.auth.groups import grant_of
from regleta.auth.policy import Policy, Rules
from regleta.calls import ArgumentRule
from regleta.catalogue import Catalogue, Entry, View
from regleta.errors import suggestion
from regleta.mounts.listing import Kind
from regleta.pipeline.access import argument_rules, covers, declared_arguments, fixed_arguments, folded
from regleta.settings.tables import GrantConfig
from regleta.text import is_typo_of

_WORD = re.compile(r"[A-Z]?[a-z0-9]+")


class ArgumentReview:
    def __init__(self, catalogue: Catalogue, meaning: Callable[[str], Sequence[str]]) -> None:
        """`meaning` gives the globs that a misspelt one was meant as."""
        self._catalogue = catalogue
        self._meaning = meaning
        self._covered: dict[str, list[Entry]] = {}

    def as_meant(self, rules: Sequence[ArgumentRule]) -> Iterator[ArgumentRule]:
        for rule in rules:
            ruled = [it.argument for it in rules if it.tools == rule.tools]
            names = (rule.argument, *self._names_meant(rule.tools, rule.argument, ruled))
            for tools in (rule.tools, *self._meaning(rule.tools)):
                yield from (ArgumentRule(tools, name, rule.patterns) for name in names)

    def warnings(self, heading: str, table: GrantConfig) -> Iterator[str]:
        """On the arguments' names, and on the tools that a glob covers but no rule limits."""
        if table.arguments and not table.allow:
            yield f"{heading}.arguments limits nothing: it binds only what its own table allows."
        for tools, arguments in table.arguments.items():
            if not self._tools(tools):
                continue
            where, taken = f"In {heading}.arguments,", self._taken(tools)
            for name in arguments:
                if name not in taken:
                    meant = ", ".join(map(repr, self._names_meant(tools, name, arguments)))
                    effect = f"limits {meant}. Write that instead." if meant else "limits nothing."
                    hint = "" if meant else suggestion(name, taken)
                    yield f"{where} no tool of {tools!r} takes {name!r}, so the rule {effect}{hint}"
            if free := self._unlimited(tools, table):
                yield f"{where} {tools!r} does not limit {', '.join(free)}. Add rules, or deny those tools."

    def _unlimited(self, tools: str, table: GrantConfig) -> list[str]:
        policy = Policy((), table.deny, (), [grant_of(table)]).with_rules(self.as_meant)
        view = View(self._catalogue, policy)
        return [
            f"{tool.name}({', '.join(declared)})"
            for tool in filter(view.permits, self._tools(tools))
            if tool.own_name not in tool.section.hidden
            and (declared := declared_arguments(tool))
            and not argument_rules(policy, tool)
        ]

    def _names_meant(self, tools: str, written: str, ruled: Collection[str]) -> list[str]:
        """If no tool takes it: the names a typo away, or with it as a word, as `repo_path` has `path`.

        A name that is `ruled` has a rule of its own, so no other was meant for it.
        """
        if written in (taken := self._taken(tools)):
            return []
        # The tool that takes it may be on a mount that has yet to list, so then only a typo counts.
        name, by_word = folded(written), not self._awaits_a_mount(tools)
        return sorted(
            it
            for it in taken.difference(ruled)
            if name == folded(it)
            or (by_word and name in map(str.lower, _WORD.findall(it)))
            or (len(name) > 2 and is_typo_of(name, folded(it)))
        )

    def _awaits_a_mount(self, glob: str) -> bool:
        rules = Rules([glob], any_case=True)
        return any(
            rules.may_cover(name, f"{name}_")
            and (section.mount.stands_in or (section.mount.state != "ready" and not section.listing.tools))
            for name, section in self._catalogue.sections.items()
            if section.mount.config.enabled
        )

    def _taken(self, tools: str) -> set[str]:
        return {name for it in self._tools(tools) for name in (*declared_arguments(it), *fixed_arguments(it))}

    def _tools(self, glob: str) -> list[Entry]:
        if glob not in self._covered:
            rules = Rules([glob, *self._meaning(glob)], any_case=True)
            # A rule on an argument of a hidden tool is no slip.
            hidden = (it for section in self._catalogue.sections.values() for it in section.hidden.values())
            every = (*self._catalogue.entries[Kind.TOOL].values(), *hidden)
            self._covered[glob] = [tool for tool in every if covers(rules, tool)]
        return self._covered[glob]
