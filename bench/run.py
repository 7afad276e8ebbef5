#!/usr/bin/env python3
"""Times Scoria beside llama.cpp's own Vulkan backend, ggml-vulkan. docs/benchmark.md describes the method."""

import argparse
import os
import re
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import BenchError
from harness.compare import GGML_VULKAN, display_name
from harness.ggml_vulkan import fetch_ggml_vulkan
from harness.models import ModelBench
from harness.ops import OpBench, describe_device
from harness.options import absolute, add_folder_options, positive
from harness.prepare import prepare
from harness.report import Report
from harness.rig import Contender, Rig
from harness.shapes import MODELS
from harness.synth import files_to_write
from harness.targets import SUITES, parse_targets

TARGETS_HELP = f"""targets ({{a,b}} and {{1..8}} are expanded):
  SUITE                   {", ".join(SUITES)}
  MODEL[:WORKLOAD,...]    {", ".join(MODELS)}
                          with workloads such as pp512, tg128, pp2048-ub2048, tg64-d32768-q8_0
  OP:KEY=VALUE,...        such as mul_mat:type=q4_K,m=4096,k=4096,n=512"""


def settings(text: str) -> dict[str, str]:
    if not re.fullmatch(r"\w+=\S*( \w+=\S*)*", text):
        raise ValueError(text)
    return dict(word.split("=", 1) for word in text.split())


def parse_arguments() -> argparse.Namespace:
    formatter = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(description=__doc__, epilog=TARGETS_HELP, formatter_class=formatter)
    add = parser.add_argument
    add("targets", nargs="*", default=["models"], metavar="TARGET", help="what to time (default: models)")
    add_folder_options(parser)
    add("--out", type=absolute, metavar="FILE", help="the JSON (default: BUILD/bench/results.json)")
    add("--peer", type=absolute, metavar="FILE", help="a libggml-vulkan.so (default: the pinned one)")
    add("--alone", action="store_true", help="time Scoria without ggml-vulkan")
    add(
        "--also", type=settings, action="append", default=[], metavar="SETTINGS", help="add Scoria with these"
    )
    add("--no-check", action="store_true", help="skip the comparison with the CPU backend")
    add("--rounds", type=positive, default=2, metavar="N", help="turns for each contender (default: 2, ABBA)")
    add("--repetitions", type=positive, default=5, metavar="N", help="of a workload in a turn (default: 5)")
    add("--working-set", type=positive, default=200, metavar="MB", help="for single ops (default: 200)")
    add("--jobs", type=positive, default=os.cpu_count(), metavar="N", help="programs at once while preparing")
    return parser.parse_intermixed_args()


def choose_contenders(arguments: argparse.Namespace) -> list[Contender]:
    plugin = arguments.build / "libggml-scoria.so"
    for built in (plugin, arguments.build / "bench" / "time-ops"):
        if not built.exists():
            raise BenchError(f"{built} is missing; run make, or name the build folder with --build")
    contenders = {"scoria": Contender("scoria", "Scoria0", plugin)}
    for chosen in arguments.also:
        name = " ".join(f"{key}={value}" for key, value in chosen.items())
        contenders[name] = Contender(name, "Scoria0", plugin, chosen)
    if not arguments.alone:
        if arguments.peer and not arguments.peer.is_file():
            raise BenchError(f"{arguments.peer} does not exist")
        contenders[GGML_VULKAN] = Contender(GGML_VULKAN, "Vulkan0", arguments.peer or fetch_ggml_vulkan())
    return list(contenders.values())


def describe_devices(rig: Rig) -> dict[str, str]:
    with ThreadPoolExecutor() as pool:
        return dict(
            pool.map(lambda contender: (contender.name, describe_device(rig, contender)), rig.contenders)
        )


def measure(rig: Rig, arguments: argparse.Namespace, out: Path) -> Report:
    started = time.monotonic()

    def say(message: str) -> None:
        print(f"[{time.monotonic() - started:3.0f} s] {message}", file=sys.stderr, flush=True)

    targets = parse_targets(arguments.targets)
    ops = OpBench(rig, targets.cases, arguments.working_set * 10**6, not arguments.no_check)
    ops.validate()
    logits_checked = not (
        arguments.no_check and arguments.alone
    )  # a model's ratio always rests on its logits
    models = [
        ModelBench(rig, arguments.models, name, workloads, arguments.repetitions, logits_checked)
        for name, workloads in targets.models.items()
    ]
    files = [model.excerpt for model in models] + [model.whole for model in models]
    missing = files_to_write(files, arguments.models) if files else []
    report = Report(out, describe_devices(rig))
    say("; ".join(f"{display_name(name)} on {device}" for name, device in report.devices.items()))

    say(f"preparing: {sum(file.size for file in missing) / 1e9:.1f} GB of models, CPU results, kernels")
    prepare(missing, models, ops, arguments.jobs)
    for model in models:
        say(f"timing {model.name}")
        for _ in model.compare(report.comparisons):
            report.save()
        report.save()
        report.print_new()
    if targets.cases:
        say(f"timing {len(targets.cases)} op cases")
    for _ in ops.compare(report.comparisons):
        report.save()
        report.print_new()
    say(f"wrote {out}")
    return report


def main() -> int:
    arguments = parse_arguments()
    out = arguments.out or arguments.build / "bench" / "results.json"
    try:
        contenders = choose_contenders(arguments)
        out.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory() as scratch, out.with_suffix(".log").open("w") as log:
            report = measure(
                Rig(arguments.build, contenders, Path(scratch), log, arguments.rounds), arguments, out
            )
    except (BenchError, OSError) as error:
        print(f"bench: {error}", file=sys.stderr)
        return 2
    statuses = {
        entry.status for comparison in report.comparisons for entry in comparison.measurements.values()
    }
    return 1 if statuses & {"wrong", "failed"} else 0


if __name__ == "__main__":
    sys.exit(main())
