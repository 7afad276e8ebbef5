"""The results, as a table and as JSON."""

import json
from pathlib import Path
from typing import Any

from .compare import Comparison, display_name, summarise

COLUMNS = "  {:<{width}} {:>19} {:>6} {:>7} {:>7}  {:<19} {}"


def check_text(entry: dict[str, Any]) -> str:
    errors = [
        f"{key} {'not finite' if error is None else f'{error:.1e}'}" for key, error in entry["errors"].items()
    ]
    verdict = [] if entry["status"] == "ok" else [f"{entry['status']}: {entry['reason']}".rstrip(": ")]
    return ", ".join(errors + verdict)


def cells(result: dict[str, Any], entry: dict[str, Any]) -> list[str]:
    seconds, ratio = entry["seconds"], entry["ratio"]
    if not seconds:
        return ["", "", "", "", "", check_text(entry)]
    return [
        f"{result['tokens'] / seconds:,.1f} tokens/s" if result["tokens"] else f"{seconds * 1e6:,.2f} us",
        f"{entry['spread']:.1%}",
        f"{result['bytes'] / seconds / 1e9:,.1f}" if result["bytes"] else "",
        f"{result['flops'] / seconds / 1e12:.3g}" if result["flops"] else "",
        "{mean:.2f}x ({low:.2f}-{high:.2f})".format(**ratio) if ratio else "",
        check_text(entry),
    ]


class Report:
    def __init__(self, path: Path, devices: dict[str, str]) -> None:
        self.path, self.devices = path, devices
        self.comparisons: list[Comparison] = []
        self.printed = 0
        self.width = max(len(display_name(name)) for name in devices)

    def save(self) -> None:
        """Replaces the file in one step, so a run that is killed keeps what it has measured."""
        partial = self.path.with_suffix(".partial")
        results = [summarise(comparison) for comparison in self.comparisons]
        partial.write_text(json.dumps({"devices": self.devices, "results": results}))
        partial.replace(self.path)

    def print_new(self) -> None:
        lines = []
        if self.comparisons and not self.printed:
            headings = ["", "median", "+-", "GB/s", "TFLOP/s", "ratio (rounds)", "distance from the CPU"]
            lines.append(COLUMNS.format(*headings, width=self.width))
        for result in map(summarise, self.comparisons[self.printed :]):
            lines.append(result["name"])
            for name, entry in result["contenders"].items():
                line = COLUMNS.format(display_name(name), *cells(result, entry), width=self.width)
                lines.append(line.rstrip())
        self.printed = len(self.comparisons)
        print("".join(line + "\n" for line in lines), end="", flush=True)
