"""The contenders, and how a program is started with one of them loaded."""

import os
import re
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self, TextIO

from . import BenchError
from .compare import GGML_VULKAN

# Scoria's, Mesa's and NVIDIA's.
CACHE_VARIABLES = ("XDG_CACHE_HOME", "MESA_SHADER_CACHE_DIR", "__GL_SHADER_DISK_CACHE_PATH")
# In a line that says why a program ended.
CAUSE = re.compile(r"error( loading model)?:|\.c(pp)?:\d+: |what\(\):")


@dataclass(frozen=True)
class Contender:
    name: str
    device: str
    plugin: Path | None = None
    settings: dict[str, str] = field(default_factory=dict)

    @property
    def llama_device(self) -> str:
        """As llama.cpp's --device takes it."""
        return "none" if self.device == "CPU" else self.device

    def with_caches_in(self, folder: Path) -> Self:
        return replace(self, settings=self.settings | dict.fromkeys(CACHE_VARIABLES, str(folder)))

    def in_a_crowd(self) -> Self:
        """For runs beside others: Scoria must not cache timings taken then, nor CPU threads spin."""
        quiet = {"SCORIA_TUNING": "off", "SCORIA_PREPARE": "off", "OMP_WAIT_POLICY": "passive"}
        return replace(self, settings=self.settings | quiet)


CPU = Contender("CPU", "CPU").in_a_crowd()


def scoria_in(build: Path) -> Contender:
    return Contender("scoria", "Scoria0", build / "libggml-scoria.so")


@dataclass(frozen=True)
class Rig:
    build: Path
    contenders: list[Contender]
    scratch: Path
    log: TextIO  # takes what the programs write to stderr
    rounds: int = 2

    @property
    def llama_bin(self) -> Path:
        return self.build / "host" / "bin"

    def tool_command(self, tool: str, contender: Contender, *arguments: object) -> list[object]:
        return [self.build / "bench" / tool, self.llama_bin, contender.device, *arguments]

    def with_kernel_cache(self, contender: Contender, name: str) -> Contender:
        """NVIDIA's driver gives processes that run side by side a cache file each, and a later one reads only
        the first. So each of ggml-vulkan's warm-ups has its own folder, as has the run that it serves."""
        if contender.name != GGML_VULKAN:
            return contender
        folder = self.build / "bench" / "kernels" / name
        folder.mkdir(parents=True, exist_ok=True)
        return replace(contender, settings=contender.settings | {"__GL_SHADER_DISK_CACHE_PATH": str(folder)})

    def environment(self, contender: Contender) -> dict[str, str]:
        environment = os.environ | contender.settings
        environment["LD_LIBRARY_PATH"] = f"{self.llama_bin}:{environment.get('LD_LIBRARY_PATH', '')}".rstrip(
            ":"
        )
        environment.pop("GGML_BACKEND_PATH", None)
        return environment | ({"GGML_BACKEND_PATH": str(contender.plugin)} if contender.plugin else {})


class Program:
    """A running program that talks in lines. Leaving its `with` block waits for it; an exception ends it."""

    def __init__(self, rig: Rig, contender: Contender, command: Sequence[object]) -> None:
        self.log = rig.log
        self.words = [str(word) for word in command]
        self.heading = f"== {contender.name}: {' '.join(self.words)}\n"
        self.stderr = tempfile.TemporaryFile("w+", errors="replace")  # noqa: SIM115, closed by finish
        self.process = subprocess.Popen(
            self.words,
            env=rig.environment(contender),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self.stderr,
            text=True,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, exception_type: object, *_: object) -> None:
        if exception_type:
            self.process.kill()
        self.finish(check=not exception_type)

    def send(self, line: str) -> None:
        assert self.process.stdin
        try:
            print(line, file=self.process.stdin, flush=True)
        except BrokenPipeError:
            self.finish()

    def read_line(self) -> str:
        """Empty at the end of the output."""
        assert self.process.stdout
        return str(self.process.stdout.readline())

    def finish(self, check: bool = True) -> None:
        """Waits for the program and logs its messages. If it failed, raises the one that says why."""
        if self.stderr.closed:
            return
        self.process.communicate()
        with self.stderr:
            self.stderr.seek(0)
            messages = self.stderr.read()
        self.log.write(self.heading + messages)
        self.log.flush()
        if check and self.process.returncode:
            causes = [line for line in messages.splitlines() if CAUSE.search(line)]
            status = f"{Path(self.words[0]).name} ended with status {self.process.returncode}"
            raise BenchError(causes[-1].removeprefix("error: ") if causes else status)
