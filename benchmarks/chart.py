"""Bars as plain SVG: a row of panels for each group, all to one scale."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from html import escape
from statistics import median

_MARGIN, _LABELS, _LONGEST_BAR, _PANEL, _LINE = 20, 165, 245, 315, 22

# It paints its own background, as a page's theme need not be the one that the image is told of.
_STYLE = """
svg { --paper: #fff; --ink: #1f2328; --faint: #59636e; --bar: #a8b1bb; --ours: #0b6bcb }
@media (prefers-color-scheme: dark) {
  svg { --paper: #0d1117; --ink: #f0f6fc; --faint: #9ba4ae; --bar: #59636e; --ours: #4c9ffe }
}
text { font: 13px system-ui, sans-serif; fill: var(--ink) }
rect { fill: var(--bar) }
path { stroke: var(--ink) }
.paper { fill: var(--paper) }
.cut { stroke: var(--paper); stroke-width: 4 }
.faint { fill: var(--faint) }
.title { font-size: 17px }
.title, .heading, text.ours { font-weight: 600 }
rect.ours { fill: var(--ours) }
"""


@dataclass(frozen=True)
class Bar:
    group: str
    panel: str
    label: str
    values: Sequence[float]
    # Shown in place of a bar that has no values.
    note: str
    ours: bool
    # It is cut short, so that the others can still be told apart.
    may_leave_the_scale: bool


def bar_chart(title: str, caption: str, bars: Sequence[Bar]) -> str:
    panels = list(dict.fromkeys(bar.panel for bar in bars))
    lefts = {panel: _MARGIN + _LABELS + number * _PANEL for number, panel in enumerate(panels)}
    scale = _LONGEST_BAR / max(value for bar in bars if not bar.may_leave_the_scale for value in bar.values)
    parts = [_text(_MARGIN, 28, title, "title"), _text(_MARGIN, 50, caption, "faint")]
    y = 50
    for group in dict.fromkeys(bar.group for bar in bars):
        y += _LINE + 14
        parts.append(_text(_MARGIN, y, group, "heading"))
        parts += [_text(left, y, f"Protocol {panel}", "faint") for panel, left in lefts.items()]
        for label in dict.fromkeys(bar.label for bar in bars if bar.group == group):
            y += _LINE
            line = [bar for bar in bars if (bar.group, bar.label) == (group, label)]
            parts.append(_text(_MARGIN, y, label, "ours" if line[0].ours else ""))
            parts += [part for bar in line for part in _draw(bar, lefts[bar.panel], y, scale)]
    width, height = _MARGIN + _LABELS + len(panels) * _PANEL, y + _MARGIN + 4
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" viewBox="0 0 {width} {height}">',
            f"<title>{escape(title)}</title><style>{_STYLE}</style>",
            f'<rect class="paper" width="{width}" height="{height}" rx="6"/>',
            *parts,
            "</svg>\n",
        ]
    )


def _draw(bar: Bar, left: int, y: int, scale: float) -> Iterator[str]:
    if not bar.values:
        yield _text(left, y, bar.note, "faint")
        return
    kind = "ours" if bar.ours else ""
    least, middle, most = (min(pick(bar.values) * scale, _LONGEST_BAR) for pick in (min, median, max))
    yield f'<rect class="{kind}" x="{left}" y="{y - 7}" width="{middle:.1f}" height="14"/>'
    if bar.may_leave_the_scale and middle == _LONGEST_BAR:
        yield f'<path class="cut" d="M{left + middle - 22} {y + 9}l8 -18m8 0l-8 18"/>'
    else:
        yield f'<path d="M{left + least:.1f} {y}H{left + most:.1f}"/>'
    yield _text(round(left + most + 6), y, f"{median(bar.values):,.0f}", kind)


def _text(x: int, middle: int, text: str, kind: str) -> str:
    return f'<text class="{kind}" x="{x}" y="{middle + 4}">{escape(text)}</text>'
