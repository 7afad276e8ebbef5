#!/usr/bin/env python3
"""Fills a model's context on Scoria, and checks that the logits at its end are finite."""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
from harness import BenchError
from harness.models import compute_logits
from harness.options import add_folder_options
from harness.rig import Rig, scoria_in
from harness.shapes import MODELS
from harness.synth import ModelFile


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("model", choices=MODELS)
    add("--context", type=int, default=262144, metavar="TOKENS", help="(default: %(default)s)")
    add("--kv", default="q8_0", metavar="TYPE", help="of the KV cache (default: %(default)s)")
    add_folder_options(parser)
    return parser.parse_args()


def main() -> int:
    arguments = parse_arguments()
    build = arguments.build
    scoria = scoria_in(build)
    try:
        with tempfile.TemporaryDirectory() as scratch:
            rig = Rig(build, [scoria], Path(scratch), sys.stderr)
            model = ModelFile(rig.llama_bin, arguments.models, arguments.model)
            model.write_unless_current()
            logits = compute_logits(rig, scoria, model, arguments.context, arguments.kv)
    except (BenchError, OSError) as error:
        print(f"depth: {error}", file=sys.stderr)
        return 2
    finite = int(np.isfinite(logits).sum())
    print(f"{finite:,} of {logits.size:,} logits are finite; their deviation is {logits.std():.2f}")
    return 0 if finite == logits.size else 1


if __name__ == "__main__":
    sys.exit(main())
