#!/usr/bin/env python3
"""Times what people do with a model on Scoria: conversations, many streams, the expert cache and MTP."""

import argparse
import json
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from harness import BenchError
from harness.options import add_folder_options, positive
from harness.rig import Contender, Program, Rig, scoria_in
from harness.server import serve
from harness.shapes import MODELS
from harness.synth import ModelFile

CONVERSATIONS = ("first", "second", "third")
STREAMS = (1, 4, 16, 64)
DRAFTS, ACCEPTED_LENGTH = 3, 3.0
PROMPT = list(range(1, 65))


def write_model(rig: Rig, options: argparse.Namespace, for_server: bool) -> Path:
    model = ModelFile(rig.llama_bin, options.models, options.model, options.layers, for_server)
    model.write_unless_current()
    return model.path


def conversation(rig: Rig, scoria: Contender, options: argparse.Namespace) -> Iterator[str]:
    """The first starts with empty caches. Each is a process of its own, with other prompt lengths."""
    model, scoria = write_model(rig, options, for_server=False), scoria.with_caches_in(rig.scratch)
    for seed, name in enumerate(CONVERSATIONS, 1):
        with Program(
            rig, scoria, rig.tool_command("converse", scoria, model, options.turns, seed)
        ) as program:
            line = program.read_line()
        yield (
            "{name} conversation: prompts {prompts:.0f} tokens/s, decode {decode:.0f} tokens/s, "
            "slowest step {slowest:.3f} s, context opened in {opening:.1f} s"
        ).format(name=name, **json.loads(line))


def streams(rig: Rig, scoria: Contender, options: argparse.Namespace) -> Iterator[str]:
    """Each count runs twice, and the first run raises the GPU's clocks."""
    counts = [count for count in STREAMS for _ in range(2) if count <= options.streams]
    command = [rig.llama_bin / "llama-batched-bench", "-m", write_model(rig, options, for_server=False)]
    sizes = ["-c", 512 * counts[-1], "-npp", 128, "-ntg", 32, "-npl", ",".join(map(str, counts))]
    flags = ["-dev", scoria.llama_device, "-fa", "on", "-t", 8, "--output-format", "jsonl"]
    with Program(rig, scoria, [*command, *sizes, *flags]) as program:
        lines = list(iter(program.read_line, ""))
    for result in [json.loads(line) for line in lines if line.startswith("{")][1::2]:
        yield f"{result['pl']} streams: decode {result['speed_tg']:.0f} tokens/s"


def complete(
    rig: Rig, scoria: Contender, options: argparse.Namespace, flags: list[object], temperature: float = 0
) -> dict[str, Any]:
    """llama-server's answer to the second of two requests with different seeds."""
    model = write_model(rig, options, for_server=True)
    arguments = ["-m", model, "-np", 1, "-c", 4096, "-fa", "on", "-t", 8, "--fit", "off", *flags]
    request = {"prompt": PROMPT, "n_predict": options.tokens, "ignore_eos": True, "return_tokens": True}
    with serve(rig, scoria, "llama-server", arguments) as server:
        answers = [
            server.post("/completion", temperature=temperature, seed=seed, cache_prompt=False, **request)
            for seed in (1, 2)
        ]
    return dict(answers[-1])


def speed(answer: dict[str, Any]) -> str:
    return f"decode {answer['timings']['predicted_per_second']:.1f} tokens/s"


def expert_cache(rig: Rig, scoria: Contender, options: argparse.Namespace) -> Iterator[str]:
    """It samples, since a random model's greedy text soon repeats, with all its experts cached."""
    for mebibytes in (0, options.cache):
        answer = complete(rig, scoria, options, ["--cpu-moe", "--moe-cache-mib", mebibytes], temperature=1)
        yield f"experts in host memory, with a cache of {mebibytes} MiB: {speed(answer)}"


def mtp(rig: Rig, scoria: Contender, options: argparse.Namespace) -> Iterator[str]:
    """A random model rejects its own drafts, so the server is told how many to accept."""
    drafting = ["--spec-type", "draft-mtp", "--spec-draft-n-max", DRAFTS, "--spec-draft-p-min", 0]
    plain = complete(rig, scoria, options, [])
    yield f"without MTP: {speed(plain)}"
    fixed = complete(rig, scoria, options, [*drafting, "--spec-synth-len", ACCEPTED_LENGTH])
    yield f"MTP with {DRAFTS} drafts, and {ACCEPTED_LENGTH:g} tokens a step: {speed(fixed)}"
    verified = complete(rig, scoria, options, drafting)
    if not verified["timings"].get("draft_n"):
        raise BenchError("llama-server made no drafts")
    if verified["tokens"] != plain["tokens"]:
        same = len(os.path.commonprefix([verified["tokens"], plain["tokens"]]))
        raise BenchError(f"MTP's greedy text leaves that of plain decoding after {same} tokens")
    yield f"MTP's greedy text equals plain decoding's, over {len(plain['tokens'])} tokens"


Scenario = Callable[[Rig, Contender, argparse.Namespace], Iterator[str]]
SCENARIOS: dict[str, Scenario] = {
    "conversation": conversation,
    "streams": streams,
    "expert-cache": expert_cache,
    "mtp": mtp,
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("scenarios", nargs="*", metavar="SCENARIO", help=f"of {', '.join(SCENARIOS)} (default: all)")
    add("--model", choices=MODELS, default="qwen35-35b-a3b", metavar="NAME", help="(default: %(default)s)")
    add("--layers", type=positive, metavar="N", help="only the model's first layers")
    add("--turns", type=positive, default=30, metavar="N", help="of a conversation (default: %(default)s)")
    add("--streams", type=positive, default=64, metavar="N", help="at most (default: %(default)s)")
    add(
        "--tokens",
        type=positive,
        default=256,
        metavar="N",
        help="in a server's answer (default: %(default)s)",
    )
    add("--cache", type=positive, default=6000, metavar="MIB", help="for experts (default: %(default)s)")
    add_folder_options(parser)
    options = parser.parse_intermixed_args()
    for name in set(options.scenarios) - set(SCENARIOS):
        parser.error(f"there is no scenario {name!r}; choose from {', '.join(SCENARIOS)}")
    return options


def main() -> int:
    options = parse_arguments()
    scoria, folder = scoria_in(options.build), options.build / "bench"
    try:
        with tempfile.TemporaryDirectory() as scratch, (folder / "serving.log").open("w") as log:
            rig = Rig(options.build, [scoria], Path(scratch), log)
            for name in options.scenarios or SCENARIOS:
                for line in SCENARIOS[name](rig, scoria, options):
                    print(line, flush=True)
    except (BenchError, OSError) as error:
        print(f"serving: {error}", file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main())
