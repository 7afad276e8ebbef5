"""Checks and times a whole model."""

import functools
import json
import math
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from . import BenchError
from .compare import GGML_VULKAN, Comparison, Floats, Measurement, abba, judge_logits, nmse
from .rig import CPU, Contender, Program, Rig
from .server import serve
from .shapes import MODELS
from .synth import ModelFile
from .workloads import Launch, Workload, plan_launches

LEAST_EXCERPT_LAYERS = 4
PROMPT_ROWS, DECODED_ROWS = 32, 32  # as write-logits stores them


def excerpt_layers(name: str) -> int:
    """Enough to have every kind of layer. llama.cpp also aborts on a hybrid model without attention."""
    all_layers, describe = MODELS[name]

    def kinds(layers: int) -> set[str]:
        return {re.sub(r"^blk\.\d+", "", tensor.name) for tensor in describe(layers)[2]}

    return next(n for n in range(LEAST_EXCERPT_LAYERS, all_layers + 1) if kinds(n) == kinds(all_layers))


def logit_distances(logits: Floats, reference: Floats) -> dict[str, float]:
    """Relative RMS distances. Prompt and decode run different kernels, so neither may hide the other."""
    split = len(reference) // (PROMPT_ROWS + DECODED_ROWS) * PROMPT_ROWS
    parts = {"prompt": slice(split), "decode": slice(split, None)}
    return {name: math.sqrt(nmse(logits[part], reference[part])) for name, part in parts.items()}


def token_errors(logits: Floats, reference: Floats) -> list[float]:
    """Each token's NMSE. Where two experts nearly tie, rounding moves that token alone."""
    rows = PROMPT_ROWS + DECODED_ROWS
    return list(map(nmse, logits.reshape(rows, -1), reference.reshape(rows, -1)))


def compute_logits(rig: Rig, contender: Contender, model: ModelFile, *context: object) -> Floats:
    """`context` is nothing, or its length and the type of its KV cache."""
    path = rig.scratch / f"{model.path.stem}.{contender.name.encode().hex()}"
    Program(rig, contender, rig.tool_command("write-logits", contender, model.path, path, *context)).finish()
    logits = np.fromfile(path, np.float32)
    path.unlink()
    return logits


class ModelBench:
    def __init__(
        self, rig: Rig, folder: Path, name: str, workloads: list[Workload], repetitions: int, checked: bool
    ) -> None:
        self.rig, self.name, self.workloads = rig, name, workloads
        self.repetitions, self.checked = repetitions, checked
        self.whole = ModelFile(rig.llama_bin, folder, name)
        self.excerpt = ModelFile(rig.llama_bin, folder, name, excerpt_layers(name))
        self.logits: dict[str, Floats] = {}

    def preparations(self) -> list[Callable[[], object]]:
        """Jobs that may run side by side, and need only the excerpt. What they leave undone is done later."""
        contenders = [contender.in_a_crowd() for contender in reversed(self.rig.contenders)]
        jobs: list[Callable[[], object]] = [
            functools.partial(self.warm_up, contender, launch)
            for contender in contenders
            for launch in plan_launches(self.workloads)
        ]
        # Scoria's logits wait for a quiet device, so that they come from the kernels that it will choose.
        early = (
            [contender for contender in contenders if contender.name == GGML_VULKAN] + [CPU]
            if self.checked
            else []
        )
        return [functools.partial(self.logits_of, contender) for contender in early] + jobs

    def warm_up(self, contender: Contender, launch: Launch) -> None:
        with self.llama_bench(contender, launch, timed=False):
            pass

    @contextmanager
    def llama_bench(self, contender: Contender, launch: Launch, timed: bool) -> Iterator[Program]:
        def cached(part: str = "") -> Contender:
            return self.rig.with_kernel_cache(contender, f"{self.name}-{launch.workloads[0]}{part}")

        command = [self.rig.llama_bin / "llama-bench", "-fa", 1, "-t", 8, "-o", "jsonl"]
        if timed:
            command += ["-m", self.whole.path, *launch.arguments(), "-r", self.repetitions]
        else:
            command += ["-m", self.excerpt.path, *launch.warm_up().arguments(), "-r", 1, "--no-warmup"]
        with ExitStack() as running:
            if launch.placement == "rpc":
                servers = [
                    running.enter_context(serve(self.rig, cached(part), "ggml-rpc-server", []))
                    for part in ("-a", "-b")
                ]
                command += ["--rpc", ",".join(server.endpoint for server in servers), "-dev", "RPC0/RPC1"]
            else:
                command += ["-dev", contender.llama_device]
            yield running.enter_context(Program(self.rig, cached(), command))

    def logits_of(self, contender: Contender) -> Floats:
        if contender.name not in self.logits:
            cached = self.rig.with_kernel_cache(contender, f"{self.name}-logits")
            self.logits[contender.name] = compute_logits(self.rig, cached, self.excerpt)
        return self.logits[contender.name]

    def check(self) -> dict[str, Measurement]:
        verdicts = {contender.name: Measurement() for contender in self.rig.contenders}
        for contender in self.rig.contenders if self.checked else []:
            try:
                logits, reference = self.logits_of(contender), self.logits_of(CPU)
            except BenchError as error:
                verdicts[contender.name].fail(error)
                continue
            verdicts[contender.name].errors = logit_distances(logits, reference)
            distances = [f"{math.sqrt(error):.3g}" for error in token_errors(logits, reference)]
            print(f"== {contender.name}: {self.name}, each token's distance:", *distances, file=self.rig.log)
        for verdict in verdicts.values():
            if verdict.errors:
                judge_logits(verdict, verdicts.get(GGML_VULKAN))
        return verdicts

    def time(
        self, contender: Contender, launch: Launch, measurements: dict[Workload, Measurement]
    ) -> Iterator[None]:
        """Adds a round to each of the launch's measurements, and yields after each."""
        waiting = {work for work in launch.workloads if measurements[work].can_run}
        if not waiting:
            return
        try:
            with self.llama_bench(contender, launch, timed=True) as program:
                for index, line in enumerate(iter(program.read_line, "")):
                    result = json.loads(line)
                    if launch.wakes and result["n_prompt"] and index % 2 == 0:
                        continue
                    for work in waiting & {
                        *launch.matching(result["n_prompt"], result["n_gen"], result["n_depth"])
                    }:
                        measurements[work].rounds.append([ns * 1e-9 for ns in result["samples_ns"]])
                        waiting.remove(work)
                    yield
        except BenchError as error:
            for work in waiting or launch.workloads:
                measurements[work].fail(error)

    def compare(self, comparisons: list[Comparison]) -> Iterator[None]:
        """Appends a comparison for each workload and fills them in, yielding at each new result."""
        verdicts = self.check()
        ours = {
            work: Comparison(
                f"{self.name}:{work}",
                {name: replace(verdict, rounds=[]) for name, verdict in verdicts.items()},
                tokens=work.tokens,
                bytes=self.whole.bytes_per_token * work.tokens if work.kind == "tg" else 0,
            )
            for work in self.workloads
        }
        comparisons += ours.values()
        yield
        if not any(verdict.can_run for name, verdict in verdicts.items() if name != GGML_VULKAN):
            return
        for launch in plan_launches(self.workloads):
            for contender in abba(self.rig.contenders, self.rig.rounds):
                measurements = {work: ours[work].measurements[contender.name] for work in launch.workloads}
                yield from self.time(contender, launch, measurements)
