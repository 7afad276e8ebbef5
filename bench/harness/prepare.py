"""Everything that is slow but not timed, run side by side before the first timing."""

from collections.abc import Callable
from concurrent.futures import Future, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import suppress
from itertools import zip_longest
from multiprocessing import get_context

from . import BenchError
from .models import ModelBench
from .ops import OpBench
from .synth import ModelFile


def attempt(job: Callable[[], object], after: Future[None] | None) -> None:
    if after:
        after.result()
    # A job may fail only because the others fill the device. A real fault comes back in the quiet runs.
    with suppress(BenchError):
        job()


def prepare(files: list[ModelFile], models: list[ModelBench], ops: OpBench, jobs: int) -> None:
    with ProcessPoolExecutor(jobs, get_context("spawn")) as writers, ThreadPoolExecutor(jobs) as runners:
        written = {file.path: writers.submit(file.write) for file in files}
        queues = [
            [(job, written.get(model.excerpt.path)) for job in model.preparations()] for model in models
        ]
        queues.append([(job, None) for job in ops.preparations()])
        # Each queue starts with its longest jobs, so they are taken in turn.
        running = [
            runners.submit(attempt, *entry) for turn in zip_longest(*queues) for entry in turn if entry
        ]
        try:
            for future in [*written.values(), *running]:
                future.result()
        finally:
            runners.shutdown(cancel_futures=True)
