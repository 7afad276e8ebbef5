#!/usr/bin/env python3
"""Draws each model's pp512 and tg128 as a multiple of the peer's speed, from JSON files of run.py."""

import argparse
import json
import sys
from pathlib import Path
from typing import Any

from chart import COLOURS, INK, exit_on_bad_files, label
from harness.targets import DEFAULT_WORKLOADS

WIDTH, LEFT, RIGHT, TOP, ROW = 720, 170, 540, 30, 26

Bar = tuple[str, float, float]  # target, ratio, tokens a second


def collect_bars(results: list[dict[str, Any]]) -> list[Bar]:
    """Leaves out whatever has no ratio."""
    return [
        (result["name"].replace(":", " "), ours["ratio"]["mean"], result["tokens"] / ours["seconds"])
        for workload in DEFAULT_WORKLOADS.split(",")
        for result in results
        if result["name"].endswith(f":{workload}") and (ours := result["contenders"]["scoria"])["ratio"]
    ]


def draw(bars: list[Bar]) -> str:
    unit = (RIGHT - LEFT) / max(1, *(ratio for _, ratio, _ in bars))
    bottom = TOP + ROW * len(bars)
    size = f'width="{WIDTH}" height="{bottom + 8}"'
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">',
        f'<rect {size} fill="white"/>',
    ]
    for index, (name, ratio, speed) in enumerate(bars):
        top, length = TOP + ROW * index, round(ratio * unit)
        parts += [
            label(LEFT - 8, top + 16, name, "end"),
            f'<rect x="{LEFT}" y="{top + 3}" width="{length}" height="{ROW - 7}" fill="{COLOURS[0]}"/>',
            label(LEFT + length + 8, top + 16, f"{ratio:.2f}x, {speed:,.0f} tokens/s", "start"),
        ]
    peer = round(LEFT + unit)
    parts += [
        f'<path d="M{peer} {TOP - 6}V{bottom}" stroke="{INK}" stroke-dasharray="4 3"/>',
        label(peer, TOP - 12, "llama.cpp's Vulkan backend"),
    ]
    return "\n".join([*parts, "</svg>\n"])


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
        arguments.svg.write_text(draw(bars))


if __name__ == "__main__":
    main()
