"""Checks and times single ops, with a time-ops process for each contender and group of cases."""

import functools
import json
import re
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Any

import numpy as np

from . import BenchError
from .compare import GGML_VULKAN, Comparison, Measurement, abba, judge_op, nmse
from .rig import CPU, Contender, Program, Rig

SECONDS_PER_ROUND = 0.025
# An idle GPU lowers its clocks within two seconds, and raises them after a few tenths of a second of work.
WAKING_SECONDS, AWAKE_SECONDS = 0.5, 1.0
CASES_PER_PROCESS = 6


class Timer:
    """A time-ops process. One that dies is replaced at the next question."""

    def __init__(self, rig: Rig, contender: Contender, working_set_bytes: int = 0) -> None:
        self.name = contender.name
        self.start = functools.partial(
            Program, rig, contender, rig.tool_command("time-ops", contender, working_set_bytes)
        )
        self.program: Program | None = None

    def ask(self, command: str) -> dict[str, Any]:
        program, self.program = self.program or self.start(), None
        program.send(command)
        reply = program.read_line()
        if not reply.endswith("}\n"):
            program.finish()
            raise BenchError(f"time-ops gave no answer to '{command}'")
        self.program = program
        return dict(json.loads(reply))

    def close(self) -> None:
        if self.program:
            self.program.finish(check=False)


def describe_device(rig: Rig, contender: Contender) -> str:
    with closing(Timer(rig, contender)) as timer:
        try:
            return str(timer.ask("device")["device"])
        except BenchError as error:
            raise BenchError(f"{contender.name}: {error}; see {rig.log.name}") from error


class OpBench:
    def __init__(self, rig: Rig, cases: list[str], working_set_bytes: int, checked: bool) -> None:
        self.rig, self.cases, self.working_set_bytes, self.checked = rig, cases, working_set_bytes, checked
        self.references: dict[str, Path] = {}
        self.awake_until = 0.0
        self.groups = [
            cases[first : first + CASES_PER_PROCESS] for first in range(0, len(cases), CASES_PER_PROCESS)
        ]

    def timer_for(self, contender: Contender, group: list[str], working_set_bytes: int = 0) -> Timer:
        cached = self.rig.with_kernel_cache(contender, re.sub(r"\W", "-", group[0]))
        return Timer(self.rig, cached, working_set_bytes)

    def validate(self) -> None:
        """Fails on the first badly written case, before any time is spent."""
        with closing(Timer(self.rig, CPU)) as timer:
            for case in self.cases:
                timer.ask(f"parse {case}")

    def preparations(self) -> list[Callable[[], object]]:
        """Jobs that may run side by side: the CPU's results, and a first run that compiles each kernel."""
        contenders = [contender.in_a_crowd() for contender in reversed(self.rig.contenders)]
        return [
            functools.partial(self.run_once, contender, group)
            for contender in ([CPU] if self.checked else []) + contenders
            for group in self.groups
        ]

    def run_once(self, contender: Contender, cases: list[str]) -> None:
        with closing(self.timer_for(contender, cases)) as timer:
            for case in cases:
                with suppress(BenchError):  # the timed run meets it again, and reports it
                    if timer.ask(f"load {case}")["accepted"]:
                        timer.ask("run")
                        if contender is CPU:
                            path = self.rig.scratch / f"reference{self.cases.index(case)}"
                            timer.ask(f"save {path}")
                            self.references[case] = path

    def load(self, comparison: Comparison, timer: Timer) -> float:
        """Returns the op's tolerance."""
        measurement = comparison.measurements[timer.name]
        try:
            reply = timer.ask(f"load {comparison.name}")
        except BenchError as error:
            measurement.fail(error)
            return 0
        comparison.bytes, comparison.flops = reply["bytes"], reply["flops"]
        if not reply["accepted"]:
            measurement.status = "declined"
        return float(reply["tolerance"])

    def check(self, case: str, timer: Timer, measurement: Measurement, tolerance: float) -> None:
        timer.ask("run")
        if not self.checked:
            return
        if case not in self.references:
            raise BenchError("the CPU backend gave no result to check against")
        path = self.rig.scratch / "result"
        timer.ask(f"save {path}")
        error = nmse(np.fromfile(path, np.float32), np.fromfile(self.references[case], np.float32))
        judge_op(measurement, error, tolerance)

    def time(self, timer: Timer) -> list[float]:
        if time.monotonic() > self.awake_until:
            timer.ask(f"busy {WAKING_SECONDS}")
            self.awake_until = time.monotonic() + AWAKE_SECONDS
        return list(timer.ask(f"time {SECONDS_PER_ROUND}")["seconds"])

    def compare_case(self, case: str, timers: list[Timer]) -> Comparison:
        comparison = Comparison(case, {timer.name: Measurement() for timer in timers})
        with ThreadPoolExecutor(len(timers)) as pool:  # uploads only: Scoria's first run may time its kernels
            tolerance = max(pool.map(functools.partial(self.load, comparison), timers))
        if not any(entry.can_run for name, entry in comparison.measurements.items() if name != GGML_VULKAN):
            return comparison
        for turn, timer in enumerate([*timers, *abba(timers, self.rig.rounds)]):
            measurement = comparison.measurements[timer.name]
            try:
                if measurement.can_run and turn < len(timers):
                    self.check(case, timer, measurement, tolerance)
                elif measurement.can_run:
                    measurement.rounds.append(self.time(timer))
            except BenchError as error:
                measurement.fail(error)
        return comparison

    def compare(self, comparisons: list[Comparison]) -> Iterator[None]:
        """Appends a comparison for each case, and yields after each."""
        for group in self.groups:
            with ExitStack() as stack:
                timers = [
                    stack.enter_context(closing(self.timer_for(contender, group, self.working_set_bytes)))
                    for contender in self.rig.contenders
                ]
                for case in group:
                    comparisons.append(self.compare_case(case, timers))
                    yield
