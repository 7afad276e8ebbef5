#!/usr/bin/env python3
"""Rewrites the last tables of docs/ops.md: what Scoria and ggml-vulkan accept, and what stays on the CPU.

Run it after `source build/env.sh`. It computes nothing, so it is quick on any device.
"""

import csv
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import BenchError
from harness.ggml_vulkan import fetch_ggml_vulkan
from harness.rig import Contender, Rig

PAGE = Path(__file__).resolve().parents[1] / "docs" / "ops.md"
MARKER = "<!-- bench/op_coverage.py writes everything below. -->\n"
DECLINE = re.compile(r"scoria: (\w+) '.*' is declined: (.*)")
SETTINGS = {
    "no flash attention": ["-fa", "off"],
    "f16 KV": ["-fa", "on"],
    "q8_0 KV": ["-fa", "on", "-ctk", "q8_0", "-ctv", "q8_0"],
}


def table(heading: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [f"| {' | '.join(map(str, row))} |" for row in (heading, *rows)]
    return "\n".join([lines[0], "|---" * len(heading) + "|", *lines[1:]]) + "\n"


def run(rig: Rig, contender: Contender, program: str, *arguments: str) -> subprocess.CompletedProcess[str]:
    done = subprocess.run(
        [rig.llama_bin / program, *arguments], env=rig.environment(contender), capture_output=True, text=True
    )
    if done.returncode:
        raise BenchError(f"{program} ended with status {done.returncode}\n{done.stderr[-2000:]}")
    return done


def ask_support(rig: Rig, contender: Contender) -> tuple[Counter[str], Counter[str], str]:
    """Each op's cases, those that are accepted, and the log."""
    done = run(rig, contender, "test-backend-ops", "support", "-b", contender.device, "--output", "csv")
    cases = list(csv.DictReader(done.stdout.splitlines()))
    if not cases:
        raise BenchError(f"{contender.name} has no device {contender.device}\n{done.stderr}")
    accepted = Counter(case["op_name"] for case in cases if case["supported"] == "1")
    return Counter(case["op_name"] for case in cases), accepted, done.stderr


def reasons_by_op(log: str) -> dict[str, list[str]]:
    """Reasons that differ only in a tensor type are given once."""
    reasons: dict[str, set[str]] = defaultdict(set)
    for op, reason in DECLINE.findall(log):
        reasons[op].add(re.sub(r"\b(i?q\d\w+|tq\w+|[mn][xv]fp4|f8_e4m3)\b", "another format", reason))
    return {op: sorted(found) for op, found in reasons.items()}


def describe_cases(rig: Rig) -> str:
    scoria, vulkan = rig.contenders
    cases, ours, log = ask_support(rig, scoria)
    _, theirs, vulkan_log = ask_support(rig, vulkan)
    reasons = reasons_by_op(log)

    def counts(*ops: str) -> list[str]:
        return [f"{sum(counter[op] for op in ops):,}" for counter in (cases, ours, theirs)]

    device = re.search(r"Scoria0 is (.*)", log)
    vulkan_device = re.search(r"ggml_vulkan: 0 = (.*?) \(\w+\) \|", vulkan_log)
    return (
        "## Accepted cases\n\n"
        f"Scoria's counts are from {device[1] if device else 'an unnamed device'}.\n"
        f"ggml-vulkan's are from {vulkan_device[1] if vulkan_device else 'an unnamed device'}.\n\n"
        + table(
            ["Op", "Cases", "Scoria", "ggml-vulkan", "Why Scoria declines the rest"],
            [[op, *counts(op), "; ".join(reasons.get(op, []))] for op in sorted(cases)]
            + [["**All**", *counts(*cases), ""]],
        )
    )


def reserve_graphs(rig: Rig, model: Path, setting: list[str]) -> str | None:
    """The log up to where llama.cpp has scheduled the model's graphs, or None if it refuses the setting."""
    command = [
        str(rig.llama_bin / "llama-bench"),
        "-v",
        "-m",
        str(model),
        "-p",
        "64",
        "-n",
        "0",
        "-r",
        "1",
        *setting,
    ]
    # With a cache, Scoria would blame the kill on the kernels that it was compiling, and avoid them.
    environment = rig.environment(rig.contenders[0]) | {"GGML_SCHED_DEBUG": "2", "XDG_CACHE_HOME": os.devnull}
    with subprocess.Popen(
        command,
        env=environment,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        errors="replace",
    ) as process:
        log = []
        for line in process.stderr or []:
            log.append(line)
            if "splits = " in line:
                process.kill()
                return "".join(log)
    return None


def ops_on_cpu(log: str) -> set[str]:
    """The first split is the embedding look-up, which llama.cpp keeps on the CPU. Names are cut short."""
    splits = re.findall(r"## SPLIT #[1-9]\d*: CPU(.*?)(?=## SPLIT|\Z)", log, re.DOTALL)
    return {op for split in splits for op in re.findall(r"node # *\d+ \( *(\w+)\)", split)}


def describe_architectures(rig: Rig) -> str:
    run(rig, rig.contenders[0], "test-llama-archs", "--seed", "1", "--out", str(rig.scratch))
    models = sorted(rig.scratch.glob("*.gguf"))

    def logs_by_setting(model: Path) -> dict[str, str | None]:
        return {name: reserve_graphs(rig, model, setting) for name, setting in SETTINGS.items()}

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        logs = dict(zip(models, pool.map(logs_by_setting, models), strict=True))
    rows, refused = [], defaultdict(list)
    for model in models:
        ops: set[str] = set()
        declined: set[str] = set()
        for name, log in logs[model].items():
            if log is None:
                refused[name].append(model.stem)
            else:
                ops |= ops_on_cpu(log)
                declined |= {f"{op}: {why}" for op, whys in reasons_by_op(log).items() for why in whys}
        if ops or declined:
            rows.append([model.stem, ", ".join(sorted(ops)), "; ".join(sorted(declined)) or "nothing"])
    return (
        "## Architectures with a node on the CPU\n\n"
        f"test-llama-archs writes {len(models)} tiny models. Each was scheduled with {', '.join(SETTINGS)}.\n"
        "All but these were placed wholly on Scoria, after the embedding look-up.\n"
        "Where nothing is declined, llama.cpp keeps a further embedding table on the CPU.\n\n"
        + table(["Model", "Ops on the CPU", "Declined by Scoria"], rows)
        + "".join(f"\nllama.cpp refuses {name} for {', '.join(stems)}.\n" for name, stems in refused.items())
    )


def main() -> int:
    try:
        if "GGML_BACKEND_PATH" not in os.environ:
            raise BenchError("source build/env.sh first")
        plugin = Path(os.environ["GGML_BACKEND_PATH"])
        scoria = Contender("Scoria", "Scoria0", plugin).in_a_crowd()
        # ggml-vulkan hides a software device unless it is named.
        vulkan = Contender("ggml-vulkan", "Vulkan0", fetch_ggml_vulkan(), {"GGML_VK_VISIBLE_DEVICES": "0"})
        with tempfile.TemporaryDirectory() as scratch:
            rig = Rig(plugin.parent, [scoria, vulkan], Path(scratch), sys.stderr)
            tables = [describe_cases(rig), describe_architectures(rig)]
    except BenchError as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    PAGE.write_text("\n".join([PAGE.read_text().partition(MARKER)[0] + MARKER, *tables]))
    return 0


if __name__ == "__main__":
    sys.exit(main())
