"""Which llama.cpp the build in BENCH_BUILD is for."""

import os
import subprocess
from pathlib import Path


def built_for_v0_4_0():
    scoria = Path(os.environ["BENCH_BUILD"]) / "scoria"
    return "for ggml 0.23." in subprocess.check_output([scoria, "--version"], text=True)
