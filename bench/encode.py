#!/usr/bin/env python3
"""Times an image encoder and an audio encoder with random weights, on Scoria and on ggml-vulkan."""

import argparse
import json
import statistics
import sys
import tempfile
from pathlib import Path

import numpy as np
from harness import BenchError
from harness.compare import GGML_VULKAN
from harness.encoders import ENCODERS, Contents, text_model
from harness.ggml_vulkan import fetch_ggml_vulkan
from harness.options import absolute, add_folder_options, positive
from harness.rig import CPU, Contender, Program, Rig, scoria_in
from harness.synth import RandomFile
from numpy.typing import NDArray


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("encoders", nargs="*", metavar="ENCODER", help=f"{', '.join(ENCODERS)}; all if none")
    parser.add_argument("--peer", type=absolute, metavar="FILE", help="a libggml-vulkan.so")
    parser.add_argument("--no-peer", action="store_true", help="leave out ggml-vulkan")
    parser.add_argument("--runs", type=positive, default=30)
    parser.add_argument("--layers", type=positive, help="cut each encoder to its first layers")
    add_folder_options(parser)
    arguments = parser.parse_args()
    if unknown := set(arguments.encoders) - set(ENCODERS):
        parser.error(f"there is no encoder {', '.join(sorted(unknown))}")
    return arguments


def written(rig: Rig, path: Path, contents: Contents) -> Path:
    file = RandomFile(rig.llama_bin, path, *contents)
    if not file.is_current():
        path.parent.mkdir(parents=True, exist_ok=True)
        file.write()
    return path


def encode(
    rig: Rig, contender: Contender, files: list[Path], runs: int
) -> tuple[list[float], NDArray[np.float32]]:
    """The seconds of each run, and the embeddings."""
    embeddings = rig.scratch / "embeddings"
    with Program(rig, contender, rig.tool_command("encode", contender, *files, runs, embeddings)) as program:
        line = program.read_line()
    return json.loads(line)["seconds"], np.fromfile(embeddings, np.float32)


def measure(rig: Rig, name: str, arguments: argparse.Namespace) -> None:
    encoder, layers = ENCODERS[name], [arguments.layers] if arguments.layers else []
    files = [
        written(rig, arguments.models / "encoders-text.gguf", text_model()),
        written(rig, arguments.models / f"{name}.gguf", encoder.describe(*layers)),
        rig.scratch / name,
    ]
    encoder.write_input(files[-1])
    _, expected = encode(rig, CPU, files, 0)
    for contender in rig.contenders:
        seconds, embeddings = encode(rig, contender, files, arguments.runs)
        distance = np.linalg.norm(embeddings - expected) / np.linalg.norm(expected)
        print(
            f"{name} on {contender.name}: {1e3 * statistics.median(seconds):.2f} ms, "
            f"{distance:.4f} from the CPU's embeddings",
            flush=True,
        )


def main() -> int:
    arguments = parse_arguments()
    try:
        contenders = [scoria_in(arguments.build)]
        if not arguments.no_peer:
            contenders.append(Contender(GGML_VULKAN, "Vulkan0", arguments.peer or fetch_ggml_vulkan()))
        with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryFile("w") as log:
            for name in arguments.encoders or ENCODERS:
                measure(Rig(arguments.build, contenders, Path(scratch), log), name, arguments)
    except (BenchError, OSError) as error:
        print(f"encode: {error}", file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main())
