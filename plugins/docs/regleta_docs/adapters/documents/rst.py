"""reStructuredText, with the directives and roles of Sphinx or any other tool. No other file is read."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from docutils import core, nodes, utils  # type: ignore[import-untyped]
from docutils.parsers.rst import Directive, directives, roles  # type: ignore[import-untyped]
from docutils.statemachine import StringList  # type: ignore[import-untyped]
from docutils.writers import html5_polyglot  # type: ignore[import-untyped]

from regleta_docs.adapters.documents.formats import Document
from regleta_docs.adapters.documents.html import from_html
from regleta_docs.adapters.documents.text import read_text

_SETTINGS = {
    "_disable_config": True,
    "file_insertion_enabled": False,
    "raw_enabled": False,
    "report_level": 5,
    "halt_level": 5,
    "traceback": True,
    "line_length_limit": 10**8,
    "doctitle_xform": False,
    "docinfo_xform": False,
    "initial_header_level": 1,
    "embed_stylesheet": False,
    "output_encoding": "unicode",
}
_DIRECTIVE = re.compile(r"\.\. +(?:\|[^|\n]+\| +)?(\w[\w.+:-]*?) ?::(?!\S)")
_ROLE = re.compile(r":(\w[\w.+:-]{0,60}):`|`:(\w[\w.+:-]{0,60}):")
_OPTION = re.compile(r":([\w-]+):(?: +(.*)|$)")
_TITLED_TARGET = re.compile(r"(.*\S)\s+<[^<>]+>", re.DOTALL)
_ERROR = 3

# All other directives are replaced: docutils drops one whole for an option that only Sphinx knows.
_STANDARD = {"table", "list-table", "csv-table", "replace", "unicode"}
_CODE = {"code", "code-block", "sourcecode", "parsed-literal", "math", "doctest", "testcode", "testoutput"}
_CODE |= {"productionlist", "graphviz", "mermaid", "uml", "ipython", "prompt", "console"}
_UNSEEN = {"include", "literalinclude", "contents", "index", "meta", "title", "sectnum", "highlight", "todo"}
_UNSEEN |= {"role", "default-role", "default-domain", "currentmodule", "module", "testsetup", "testcleanup"}
_WRAPPERS = {"only", "container", "rst-class", "cssclass", "tabularcolumns", "figure", "image", "toctree"}
_PROSE_ROLES = {"ref", "doc", "term", "abbr", "dfn", "emphasis", "strong", "guilabel", "menuselection"}
_STANDARD_ROLES = {"sub", "sup", "subscript", "superscript"}


def convert(file: Path) -> Document:
    source = read_text(file)
    # docutils has no hook for an unknown name. Its registries are global, but a name's entry never varies.
    for name in {name.lower() for name in _DIRECTIVE.findall(source)} - _STANDARD:
        directives.register_directive(name, _AnyDirective)
    for name in {(before or after).lower() for before, after in _ROLE.findall(source)} - _STANDARD_ROLES:
        roles.register_local_role(name, _any_role)
    tree = core.publish_doctree(source, settings_overrides=_SETTINGS)
    _remove_messages(tree)
    for literal in tree.findall(nodes.literal):
        literal["classes"].append("code")  # Or it is written as a <span>.
    html = core.publish_from_doctree(tree, writer=html5_polyglot.Writer(), settings_overrides=_SETTINGS)
    # Without the <title>, which docutils makes up.
    return from_html(html[html.index("<body") :])


def _remove_messages(tree: nodes.document) -> None:
    """What could not be parsed, such as a ragged table, stays as it was written."""
    for message in list(tree.findall(nodes.system_message)):
        source = list(message.findall(nodes.literal_block)) if message["level"] >= _ERROR else []
        message.parent.replace(message, source)
    for problem in list(tree.findall(nodes.problematic)):
        problem.parent.replace(problem, nodes.Text(problem.astext()))


def _any_role(name: str, _source: str, text: str, *_: Any, **__: Any) -> tuple[list[nodes.Node], list[Any]]:
    name = name.lower()
    text = utils.unescape(text, restore_backslashes=name == "math")
    if titled := _TITLED_TARGET.fullmatch(text):
        return [nodes.Text(titled[1])], []
    if name in ("pep", "rfc"):
        return [nodes.Text(f"{name.upper()} {text}")], []
    if name in _PROSE_ROLES:
        return [nodes.Text(text)], []
    # Sphinx takes a leading ~ or ! as a hint on how to link.
    return [nodes.literal(text=re.sub(r"^[~!](?=[\w.])", "", text))], []


class _AnyDirective(Directive):  # type: ignore[misc]
    """Declares no arguments or options, so that docutils hands over every line as content."""

    has_content = True

    def run(self) -> Sequence[nodes.Node]:
        name = self.name.lower().removeprefix("py:")
        argument, options, body = self._parts()
        if name in _UNSEEN:
            return []
        if name == "raw":
            return [nodes.raw(text="\n".join(body), format=argument.lower())] if body else []
        if name == "image":
            return [nodes.image(uri="", alt=options.get("alt", ""))]
        shown = nodes.container()
        if caption := options.get("caption") or options.get("alt"):
            shown += nodes.paragraph(text=caption)
        if name in _CODE:
            return [shown, nodes.literal_block(text="\n".join(body) or argument)]
        if name not in _WRAPPERS:
            label = f"{name.rpartition(':')[2].capitalize()}: {argument}"
            body = StringList([*label.split("\n"), "", *body], "")
        self.state.nested_parse(body, self.content_offset, shown, match_titles=True)
        return [shown]

    def _parts(self) -> tuple[str, dict[str, str], StringList]:
        """The text after the `::`, the options under it, and the rest."""
        lines = list(self.content)
        # Options follow the directive's own line with no blank line between.
        opening = lines[: [*lines, ""].index("")] if self.content_offset <= self.lineno else []
        matches = [_OPTION.fullmatch(line) for line in opening]
        options = {found[1]: found[2] or "" for found in matches if found}
        first_option = next((at for at, found in enumerate(matches) if found), len(opening))
        return "\n".join(opening[:first_option]), options, self.content[len(opening) :]
