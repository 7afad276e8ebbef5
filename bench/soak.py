#!/usr/bin/env python3
"""Sends llama-server on Scoria many requests from four clients, and watches its memory."""

import argparse
import random
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import BenchError
from harness.options import add_build_option
from harness.rig import Rig, scoria_in
from harness.server import Server, serve

CLIENTS = 4
STAGES = 10
LONGEST_PROMPT, LONGEST_ANSWER = 96, 16


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("model", type=Path, metavar="MODEL.gguf")
    add("--requests", type=int, default=1000, metavar="N", help="(default: %(default)s)")
    add(
        "--slack",
        type=float,
        default=32,
        metavar="MIB",
        help="growth that counts as flat (default: %(default)s)",
    )
    add_build_option(parser)
    return parser.parse_args()


def ask(server: Server, seed: int) -> None:
    draw = random.Random(seed)
    prompt = [draw.randrange(32, 96) for _ in range(draw.randint(1, LONGEST_PROMPT))]
    server.post("/completion", prompt=prompt, n_predict=draw.randint(1, LONGEST_ANSWER), temperature=0)


def memory_in_use(server: Server, build: Path) -> dict[str, float]:
    """In MiB. The device's figure counts every process, and on a software device would be host memory."""
    status = Path(f"/proc/{server.program.process.pid}/status").read_text()
    in_use = {"host": int(re.findall(r"VmRSS:\s+(\d+)", status)[0]) / 1024}
    listing = subprocess.check_output(["env", "SCORIA_TUNING=off", build / "scoria", "devices"], text=True)
    kind, total, free = re.findall(
        r"type: +(\w+).*?(\d+) MiB, (\d+) MiB free", listing.split("Scoria0")[0], re.S
    )[-1]
    return in_use if kind == "software" else in_use | {"device": int(total) - int(free)}


def soak(rig: Rig, model: Path, requests: int) -> list[dict[str, float]]:
    # The server's own cache of prompts is meant to grow.
    options = ["-m", model, "--parallel", CLIENTS, "-c", 256 * CLIENTS, "--cache-ram", 0]
    samples = []
    with (
        serve(rig, rig.contenders[0], "llama-server", options) as server,
        ThreadPoolExecutor(CLIENTS) as clients,
    ):
        for stage in range(STAGES):
            seeds = range(requests * stage // STAGES, requests * (stage + 1) // STAGES)
            list(clients.map(lambda seed: ask(server, seed), seeds))
            samples.append(memory_in_use(server, rig.build))
            figures = ", ".join(f"{place} {used:.0f} MiB" for place, used in samples[-1].items())
            print(f"after {seeds.stop} requests: {figures}", flush=True)
    return samples


def main() -> int:
    arguments = parse_arguments()
    build = arguments.build
    scoria = scoria_in(build)
    try:
        with tempfile.TemporaryFile("w") as log:
            samples = soak(Rig(build, [scoria], build, log), arguments.model, arguments.requests)
    except (BenchError, OSError) as error:
        print(f"soak: {error}", file=sys.stderr)
        return 2
    # New batch sizes bring new kernels and recordings, so the first half is for settling.
    growth = max(used - samples[STAGES // 2 - 1][place] for place, used in samples[-1].items())
    print(f"memory grew by {growth:.0f} MiB over the second half")
    return 0 if growth <= arguments.slack else 1


if __name__ == "__main__":
    sys.exit(main())
