#!/usr/bin/env python3
"""Compares the plans that `scoria plan` makes for an H100 with those in h100/. Nothing is compiled or run.

A stored plan has a line for each level, with the kernel and the ops of each of its dispatches.
"""

import argparse
import difflib
import itertools
import os
import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from harness.synth import ModelFile

HERE = Path(__file__).parent
PROMPT_TOKENS = 64
LARGE_PROMPT_TOKENS = 8192  # its tensors do not fit in the arena

Counts = tuple[int, int]  # dispatches, levels

# The most that a prompt and a decoded token may take. On a fast GPU a level costs about 2 us.
LIMITS: dict[str, tuple[Counts, Counts]] = {
    "llama-dense": ((30, 19), (20, 13)),
    "llama-moe": ((48, 25), (38, 19)),
    "qwen35-dense": ((36, 21), (25, 13)),
    "qwen35moe-moe": ((53, 26), (40, 17)),
    "qwen3next-moe": ((56, 28), (43, 20)),
    "kimi-linear-moe": ((51, 26), (38, 19)),
    "deepseek4-moe": ((272, 154), (147, 69)),
    "llama-8b": ((33, 22), (21, 14)),
    "qwen35-35b-a3b": ((112, 55), (69, 28)),
    "gpt-oss-20b": ((42, 28), (29, 18)),
    "gemma3-12b-iq4": ((37, 21), (25, 13)),
    "nemotron-30b-21l": ((99, 61), (50, 28)),
}
# The first layers of the benchmark's models. The others are test-llama-archs' tiny ones.
LAYERS = {"llama-8b": 2, "qwen35-35b-a3b": 4, "gpt-oss-20b": 2, "gemma3-12b-iq4": 2, "nemotron-30b-21l": 7}
# These ops always ride in another's kernel.
ALWAYS_FUSED = {"gpt-oss-20b": "ADD_ID", "gemma3-12b-iq4": "SCALE"}
GRAPHS = ("prompt", "token")


@dataclass
class Dispatch:
    level: int
    kernel: str
    ops: str


def write_model(name: str, folder: Path) -> Path:
    if name in LAYERS:  # a sparse file, since the weights do not matter
        model = ModelFile(Path(os.environ["BENCH_BUILD"]) / "host" / "bin", folder, name, LAYERS[name])
        model.path.write_bytes(model.header)
        os.truncate(model.path, model.size)
        return model.path
    path = folder / f"{name}.gguf"
    if not path.exists():
        architecture = name.rpartition("-")[0]
        command = ["test-llama-archs", "--seed", "1", "--arch", f"^{architecture}$", "--out", str(folder)]
        subprocess.run(command, check=True, capture_output=True)
    return path


def make_plans(model: Path, tokens: int = PROMPT_TOKENS) -> list[list[Dispatch]]:
    command = ["scoria", "plan", str(model), "--for", str(HERE / "h100.caps"), "--tokens", str(tokens)]
    _, *plans = re.split(r"^plan of ", subprocess.check_output(command, text=True), flags=re.MULTILINE)
    if len(plans) != len(GRAPHS):
        sys.exit(f"{model.name} has {len(plans)} graphs, so part of it fell back to the CPU")
    lines = (re.findall(r"^ *(\d+) (\S+) \d+x\d+x\d+ (\S+) '", plan, re.MULTILINE) for plan in plans)
    return [[Dispatch(int(level), kernel, ops) for level, kernel, ops in plan] for plan in lines]


def count(plan: list[Dispatch]) -> Counts:
    return len(plan), plan[-1].level + 1


def compact(plans: list[list[Dispatch]]) -> str:
    lines = []
    for graph, plan in zip(GRAPHS, plans, strict=True):
        lines.append("{}: {} dispatches, {} levels".format(graph, *count(plan)))
        for _, level in itertools.groupby(plan, lambda dispatch: dispatch.level):
            lines.append("  " + ", ".join(f"{each.kernel} {shorten(each.ops)}" for each in level))
    return "".join(f"{line}\n" for line in lines)


def shorten(ops: str) -> str:
    """The root and how many nodes are fused with it, as in ADD+3."""
    root, *others = ops.split("+")
    return f"{root}+{len(others)}" if others else root


def excesses(plans: list[list[Dispatch]], bounds: list[Counts], source: str) -> list[str]:
    return [
        f"a {graph} takes {actual} {unit}, and {source} {most}"
        for graph, plan, bound in zip(GRAPHS, plans, bounds, strict=False)
        for unit, actual, most in zip(("dispatches", "levels"), count(plan), bound, strict=True)
        if actual > most
    ]


def check(name: str, plans: list[list[Dispatch]], update: bool, allow_growth: bool) -> list[str]:
    """Returns the problems."""
    path, text = HERE / "h100" / f"{name}.txt", compact(plans)
    stored = path.read_text() if path.exists() else ""
    problems = excesses(plans, list(LIMITS[name]), "the limit is")
    if name in ALWAYS_FUSED and any(each.ops == ALWAYS_FUSED[name] for plan in plans for each in plan):
        problems.append(f"{ALWAYS_FUSED[name]} has a dispatch of its own")
    counts = [(int(a), int(b)) for a, b in re.findall(r"(\d+) dispatches, (\d+) levels", stored)]
    growth = [] if allow_growth else excesses(plans, counts, "its stored plan")
    if update and not growth:
        path.write_text(text)
    elif text != stored:
        sys.stdout.writelines(
            difflib.unified_diff(stored.splitlines(True), text.splitlines(True), path.name, "now", n=1)
        )
        flags = "--update --allow-growth" if growth else "--update"
        problems += [
            *growth,
            f"the plan has changed; if that is meant, run build/tests/plans/plans.sh {flags}",
        ]
    return problems


def lost_fusions(model: Path, prompt: list[Dispatch]) -> list[str]:
    large = make_plans(model, LARGE_PROMPT_TOKENS)[0]
    lost = {each.ops for each in prompt} - {each.ops for each in large}
    return [f"a large prompt does not fuse {ops}" for ops in sorted(lost)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--update", action="store_true", help="store the plans that have not grown")
    parser.add_argument("--allow-growth", action="store_true", help="store those that have, too")
    arguments = parser.parse_args()
    problems = []
    with tempfile.TemporaryDirectory() as folder:
        for name in LIMITS:
            model = write_model(name, Path(folder))
            plans = make_plans(model)
            found = lost_fusions(model, plans[0]) if name in LAYERS else []
            model.unlink()
            print(f"{name}:", "; ".join("{} dispatches, {} levels".format(*count(plan)) for plan in plans))
            found += check(name, plans, arguments.update, arguments.allow_growth)
            problems += [f"{name}: {problem}" for problem in found]
    sys.exit("\n".join(problems) or None)


if __name__ == "__main__":
    main()
