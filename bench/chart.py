#!/usr/bin/env python3
"""Draws time against tokens, on log axes, from the JSON of run.py: a panel for each shape of an op."""

import argparse
import json
import math
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import Any

PANEL_WIDTH, PANEL_HEIGHT = 330, 300
LEFT, RIGHT, TOP, BOTTOM = 58, 318, 56, 256  # of the plot in a panel
COLOURS = ["#d1491f", "#1f6fb5", "#2f8f4e", "#8250b5", "#9a7b12"]
INK, GRID = "#333", "#ddd"

Curve = list[tuple[int, float]]  # tokens, microseconds
Panel = dict[str, Curve]  # by contender


@dataclass
class LogAxis:
    ticks: list[float]
    start: float
    end: float

    @classmethod
    def around(cls, values: list[float], base: int, start: float, end: float) -> "LogAxis":
        low = math.floor(math.log(min(values), base) + 1e-9)
        high = max(math.ceil(math.log(max(values), base) - 1e-9), low + 1)
        return cls([base**power for power in range(low, high + 1)], start, end)

    def place(self, value: float) -> float:
        share = math.log(value / self.ticks[0], self.ticks[-1] / self.ticks[0])
        return round(self.start + share * (self.end - self.start), 1)


def collect_panels(results: list[dict[str, Any]], op: str) -> dict[str, Panel]:
    """Leaves out whatever was wrong, declined or not timed."""
    panels: dict[str, Panel] = defaultdict(lambda: defaultdict(list))
    for result in results:
        match = re.fullmatch(rf"{re.escape(op)}:(.*)\btokens=(\d+)(.*)", result["name"])
        for name, entry in result["contenders"].items():
            if match and entry["seconds"] and entry["status"] in ("ok", "unchecked"):
                shape = ", ".join(filter(None, (match[1] + match[3]).split(",")))
                panels[shape][name].append((int(match[2]), entry["seconds"] * 1e6))
    return panels


def label(x: float, y: float, text: str, anchor: str = "middle", colour: str = INK, extra: str = "") -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}" fill="{colour}"{extra}>{escape(text)}</text>'


def draw_panel(title: str, panel: Panel, x: LogAxis, y: LogAxis, colours: dict[str, str]) -> list[str]:
    parts = [
        label((LEFT + RIGHT) / 2, TOP - 12, title, extra=' font-weight="bold"'),
        label((LEFT + RIGHT) / 2, BOTTOM + 34, "tokens"),
        label(-(TOP + BOTTOM) / 2, 16, "microseconds", extra=' transform="rotate(-90)"'),
    ]
    for tick in x.ticks:
        parts.append(f'<path d="M{x.place(tick)} {TOP}V{BOTTOM}" stroke="{GRID}"/>')
        parts.append(label(x.place(tick), BOTTOM + 16, f"{tick:,}"))
    for tick in y.ticks:
        parts.append(f'<path d="M{LEFT} {y.place(tick)}H{RIGHT}" stroke="{GRID}"/>')
        parts.append(label(LEFT - 6, y.place(tick) + 4, f"{tick:,}", "end"))
    for name, curve in panel.items():
        points = [(x.place(tokens), y.place(time)) for tokens, time in sorted(curve)]
        line = " ".join(f"{across},{down}" for across, down in points)
        parts.append(f'<polyline points="{line}" fill="none" stroke="{colours[name]}" stroke-width="2"/>')
        parts += [
            f'<circle cx="{across}" cy="{down}" r="2.5" fill="{colours[name]}"/>' for across, down in points
        ]
    return parts


def draw(panels: dict[str, Panel]) -> str:
    points = [point for panel in panels.values() for curve in panel.values() for point in curve]
    x = LogAxis.around([tokens for tokens, _ in points], 4, LEFT, RIGHT)
    y = LogAxis.around([time for _, time in points], 10, BOTTOM, TOP)
    names = dict.fromkeys(name for panel in panels.values() for name in panel)
    colours = {name: COLOURS[index % len(COLOURS)] for index, name in enumerate(names)}
    size = f'width="{PANEL_WIDTH * len(panels) + 12}" height="{PANEL_HEIGHT}"'
    legend = "".join(
        f'<tspan dx="14" fill="{colours[name]}">&#9679; {escape(name)}</tspan>' for name in names
    )
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">',
        f'<rect {size} fill="white"/>',
        f'<text x="{LEFT - 14}" y="20">{legend}</text>',
    ]
    for index, (title, panel) in enumerate(panels.items()):
        parts += [
            f'<g transform="translate({index * PANEL_WIDTH})">',
            *draw_panel(title, panel, x, y, colours),
            "</g>",
        ]
    return "\n".join([*parts, "</svg>\n"])


@contextmanager
def exit_on_bad_files(program: str, source: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        sys.exit(f"{program}: {error}")
    except (ValueError, KeyError, TypeError):
        sys.exit(f"{program}: {source} is not a results file of run.py")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("svg", type=Path)
    parser.add_argument("--op", default="gated_delta_net")
    arguments = parser.parse_args()
    with exit_on_bad_files("chart", str(arguments.results)):
        panels = collect_panels(json.loads(arguments.results.read_text())["results"], arguments.op)
        if not panels:
            sys.exit(f"chart: {arguments.results} has no timed {arguments.op} case that names its tokens")
        arguments.svg.write_text(draw(panels))


if __name__ == "__main__":
    main()
