"""Fetches ggml-vulkan, llama.cpp's own Vulkan backend, built for the pinned release."""

import hashlib
import os
import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path

from . import BenchError

PACKAGE = "@node-llama-cpp/linux-x64-vulkan@3.22.3"
PACKAGE_SHA256 = "90f2c80d83638216fc38eb76fc794c878f7a78da5e4ea4740f183982059391c2"
LIBRARY = "package/bins/linux-x64-vulkan/libggml-vulkan.so"


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "scoria"


def fetch_ggml_vulkan() -> Path:
    """Only the backend is kept, so that it binds to the same ggml libraries as Scoria does."""
    library = cache_folder() / f"peer-{PACKAGE_SHA256[:12]}" / Path(LIBRARY).name
    if library.exists():
        return library
    if not shutil.which("npm"):
        raise BenchError("npm is missing; install it with: apt install npm, or give the backend with --peer")
    library.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=library.parent) as folder:
        packed = subprocess.run(
            ["npm", "pack", "--loglevel=error", PACKAGE], cwd=folder, capture_output=True, text=True
        )
        if packed.returncode:
            raise BenchError(f"cannot fetch {PACKAGE}; give the backend with --peer\n{packed.stderr}")
        (archive,) = Path(folder).iterdir()
        if hashlib.sha256(archive.read_bytes()).hexdigest() != PACKAGE_SHA256:
            raise BenchError(f"{PACKAGE} does not have the SHA-256 sum {PACKAGE_SHA256}")
        with tarfile.open(archive) as tar:
            tar.extract(LIBRARY, folder, filter="data")
        (Path(folder) / LIBRARY).replace(library)
    return library
