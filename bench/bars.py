#!/usr/bin/env python3
"""Draws each model's pp512 and tg128 as a multiple of ggml-vulkan's speed, from JSON files of run.py."""

import argparse
import json
import sys
from pathlib import Path
from typing import Any

from harness.charts import exit_on_bad_files, new_figure, save_svg
from harness.targets import DEFAULT_WORKLOADS
from matplotlib.figure import Figure

Bar = tuple[str, float, float]  # target, ratio, tokens a second


def collect_bars(results: list[dict[str, Any]]) -> list[Bar]:
    """Leaves out whatever has no ratio."""
    return [
        (result["name"].replace(":", " "), ours["ratio"]["mean"], result["tokens"] / ours["seconds"])
        for workload in DEFAULT_WORKLOADS.split(",")
        for result in results
        if result["name"].endswith(f":{workload}") and (ours := result["contenders"]["scoria"])["ratio"]
    ]


def draw(bars: list[Bar]) -> Figure:
    figure = new_figure(7.5, 0.6 + 0.26 * len(bars))
    axes = figure.subplots()
    names, ratios, _ = zip(*bars, strict=True)
    drawn = axes.barh(range(len(bars)), ratios, tick_label=names)
    axes.bar_label(drawn, [f"{ratio:.2f}x, {speed:,.0f} tokens/s" for _, ratio, speed in bars], padding=5)
    axes.axvline(1, color="#333333", linestyle="--", linewidth=1)
    axes.set(xlim=(0, 1.35 * max(1, *ratios)), ylim=(len(bars) - 0.4, -0.6))
    axes.set_xlabel("Scoria's speed as a multiple of ggml-vulkan's")
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, nargs="+")
    parser.add_argument("svg", type=Path)
    arguments = parser.parse_args()
    with exit_on_bad_files("bars", "the input"):
        files = [json.loads(path.read_text()) for path in arguments.results]
        bars = collect_bars([result for file in files for result in file["results"]])
        if not bars:
            sys.exit(f"bars: no model has a ratio for any of {DEFAULT_WORKLOADS}")
        save_svg(draw(bars), arguments.svg)


if __name__ == "__main__":
    main()
