"""The order of timed runs, and what is concluded from them."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from statistics import geometric_mean, median, quantiles
from typing import Any, Literal, TypeVar

import numpy as np
from numpy.typing import NDArray

GGML_VULKAN = "peer"  # its key in the JSON
LOGITS_ALLOWANCE = 2

T = TypeVar("T")
Floats = NDArray[np.float32]
Status = Literal["ok", "unchecked", "wrong", "declined", "failed"]


@dataclass
class Measurement:
    """One contender at one workload or case."""

    status: Status = "unchecked"
    reason: str = ""
    errors: dict[str, float] = field(default_factory=dict)  # distances from the CPU backend's result
    rounds: list[list[float]] = field(default_factory=list)  # samples, in seconds

    def fail(self, reason: object) -> None:
        self.status, self.reason = "failed", str(reason)

    @property
    def can_run(self) -> bool:
        return self.status not in ("declined", "failed")

    @property
    def is_comparable(self) -> bool:
        return self.status in ("ok", "unchecked") and bool(self.rounds)


@dataclass
class Comparison:
    """All contenders at one workload or case. The amounts are those of one sample."""

    name: str
    measurements: dict[str, Measurement]
    tokens: int = 0
    bytes: float = 0
    flops: float = 0


def abba(contenders: Sequence[T], rounds: int) -> Iterator[T]:
    """Every other round runs backwards, so a steady drift in speed favours nobody."""
    for index in range(rounds):
        yield from reversed(contenders) if index % 2 else contenders


def display_name(contender: str) -> str:
    return "ggml-vulkan" if contender == GGML_VULKAN else contender


def speed_ratio(ours: Measurement, ggml_vulkan: Measurement | None) -> dict[str, float] | None:
    """How many times as fast as ggml-vulkan: the mean over rounds, and the lowest and highest round."""
    if not (ggml_vulkan and ggml_vulkan.is_comparable and ours.is_comparable):
        return None
    ratios = [
        median(theirs) / median(mine) for mine, theirs in zip(ours.rounds, ggml_vulkan.rounds, strict=False)
    ]
    return {"mean": geometric_mean(ratios), "low": min(ratios), "high": max(ratios)}


def relative_spread(samples: list[float]) -> float:
    """Half the interquartile range, as a share of the median."""
    if len(samples) < 2:
        return 0
    lower, middle, upper = quantiles(samples, method="inclusive")
    return (upper - lower) / 2 / middle


def summarise(comparison: Comparison) -> dict[str, Any]:
    """A comparison as it is stored in the JSON."""
    contenders = {}
    for name, measurement in comparison.measurements.items():
        samples = [sample for samples in measurement.rounds for sample in samples]
        errors = {key: error if math.isfinite(error) else None for key, error in measurement.errors.items()}
        contenders[name] = vars(measurement) | {
            "errors": errors,
            "seconds": median(samples) if samples else None,
            "spread": relative_spread(samples),
            "ratio": None
            if name == GGML_VULKAN
            else speed_ratio(measurement, comparison.measurements.get(GGML_VULKAN)),
        }
    amounts = {key: getattr(comparison, key) for key in ("tokens", "bytes", "flops")}
    return {"name": comparison.name, **amounts, "contenders": contenders}


def nmse(values: Floats, reference: Floats) -> float:
    """The normalised mean squared error; infinite if anything is not finite."""
    if values.shape != reference.shape or not (np.isfinite(values).all() and np.isfinite(reference).all()):
        return math.inf
    error = float(np.square(values - reference, dtype=np.float64).sum())
    scale = float(np.square(reference, dtype=np.float64).sum())
    return error / scale if scale else math.inf if error else 0.0


def judge_op(measurement: Measurement, error: float, tolerance: float) -> None:
    measurement.errors = {"nmse": error}
    measurement.status = "ok" if error <= tolerance else "wrong"
    measurement.reason = "" if error <= tolerance else f"NMSE is above {tolerance:g}"


def judge_logits(measurement: Measurement, ggml_vulkan: Measurement | None) -> None:
    """Holds each distance against ggml-vulkan's. Without those, it can only ask that they be finite."""
    if not all(map(math.isfinite, measurement.errors.values())):
        measurement.status, measurement.reason = "wrong", "the logits are not finite"
    elif ggml_vulkan and ggml_vulkan.errors and all(map(math.isfinite, ggml_vulkan.errors.values())):
        far = [
            part
            for part, error in measurement.errors.items()
            if error > LOGITS_ALLOWANCE * ggml_vulkan.errors[part]
        ]
        measurement.status = "wrong" if far else "ok"
        if far:
            measurement.reason = (
                f"{' and '.join(far)} logits are over {LOGITS_ALLOWANCE}x as far off as ggml-vulkan's"
            )
