#!/usr/bin/env python3
"""Times a model's first run on Scoria, with empty caches, and its second: loading, a prompt and one token."""

import argparse
import sys
import tempfile
import time
from pathlib import Path

from harness import BenchError
from harness.options import add_folder_options
from harness.rig import Program, Rig, scoria_in
from harness.shapes import MODELS
from harness.synth import ModelFile


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=MODELS)
    add_folder_options(parser)
    return parser.parse_args()


def main() -> int:
    arguments = parse_arguments()
    build = arguments.build
    try:
        with tempfile.TemporaryDirectory() as caches, tempfile.TemporaryFile("w") as log:
            scoria = scoria_in(build).with_caches_in(Path(caches))
            rig = Rig(build, [scoria], Path(caches), log)
            model = ModelFile(rig.llama_bin, arguments.models, arguments.model)
            model.write_unless_current()
            command = [rig.llama_bin / "llama-bench", "-m", model.path, "-dev", scoria.device, "-fa", 1]
            for run in ("first", "second"):
                started = time.monotonic()
                Program(rig, scoria, [*command, "-p", 512, "-n", 1, "-r", 1, "--no-warmup"]).finish()
                print(f"{run} run: {time.monotonic() - started:.2f} s", flush=True)
    except (BenchError, OSError) as error:
        print(f"start: {error}", file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main())
