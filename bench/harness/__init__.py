"""The parts of the benchmark command; docs/benchmark.md describes the method."""


class BenchError(Exception):
    """A failure whose message is all that the user needs."""
