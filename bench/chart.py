#!/usr/bin/env python3
"""Draws time against tokens, on log axes, from the JSON of run.py: a panel for each shape of an op."""

import argparse
import json
import re
import sys
from collections import defaultdict
from pathlib import Path
from typing import Any

from harness.charts import exit_on_bad_files, new_figure, save_svg
from harness.compare import display_name
from matplotlib.figure import Figure

Curve = list[tuple[int, float]]  # tokens, microseconds
Panel = dict[str, Curve]  # by contender


def collect_panels(results: list[dict[str, Any]], op: str) -> dict[str, Panel]:
    """Leaves out whatever was wrong, declined or not timed."""
    panels: dict[str, Panel] = defaultdict(lambda: defaultdict(list))
    for result in results:
        match = re.fullmatch(rf"{re.escape(op)}:(.*)\btokens=(\d+)(.*)", result["name"])
        for name, entry in result["contenders"].items():
            if match and entry["seconds"] and entry["status"] in ("ok", "unchecked"):
                shape = ", ".join(filter(None, (match[1] + match[3]).split(",")))
                panels[shape][display_name(name)].append((int(match[2]), entry["seconds"] * 1e6))
    return panels


def draw(panels: dict[str, Panel]) -> Figure:
    figure = new_figure(2.6 * len(panels), 2.6)
    (row,) = figure.subplots(1, len(panels), sharex=True, sharey=True, squeeze=False)
    names = list(dict.fromkeys(name for panel in panels.values() for name in panel))
    lines = {}
    for axes, (title, panel) in zip(row, panels.items(), strict=True):
        for name, curve in panel.items():
            tokens, times = zip(*sorted(curve), strict=True)
            (lines[name],) = axes.plot(tokens, times, ".-", color=f"C{names.index(name)}")
        axes.set(title=title, xlabel="tokens", yscale="log")
        axes.set_xscale("log", base=4)
        axes.xaxis.set_major_formatter("{x:,g}")
        axes.yaxis.set_major_formatter("{x:,g}")
        axes.minorticks_off()
        axes.grid()
    row[0].set_ylabel("microseconds")
    figure.legend(lines.values(), lines, loc="outside upper left", ncols=len(lines), frameon=False)
    return figure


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
        save_svg(draw(panels), arguments.svg)


if __name__ == "__main__":
    main()
