"""Runs `scoria kernels`, and writes the models that it is given."""

import json
import os
import subprocess
from pathlib import Path
from typing import Any

from harness.synth import ModelFile

BUILD = Path(os.environ["BENCH_BUILD"])
SCORIA = BUILD / "scoria"


def run(command: list[object], **environment: str) -> subprocess.CompletedProcess[str]:
    words = [str(word) for word in command]
    return subprocess.run(words, env=os.environ | environment, capture_output=True, text=True, check=False)


def report(command: list[object], **environment: str) -> dict[str, Any]:
    """The JSON of a `scoria kernels` command, whose exit status must agree with it."""
    result = run([*command, "--json"], **environment)
    assert result.stdout, result.stderr
    parsed: dict[str, Any] = json.loads(result.stdout)
    has_failure = any(kernel["status"] in ("failed", "crashed") for kernel in parsed["kernels"])
    assert result.returncode == has_failure, result.stderr
    return parsed


def sparse_model(name: str, folder: str) -> Path:
    """One of the benchmark's models, with a hole for its weights."""
    model = ModelFile(BUILD / "host" / "bin", Path(folder), name)
    model.path.write_bytes(model.header)
    os.truncate(model.path, model.size)
    return model.path
