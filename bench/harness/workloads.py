"""What llama-bench is asked to do with a model, and how that is packed into few processes."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

from . import BenchError

DEFAULT_MICRO_BATCH = 512
DEFAULT_BATCH = 2048
WAKING_PROMPT = 512
WARM_UP_DEPTH = 4096
NAME = re.compile(
    r"(?P<kind>pp|tg)(?P<tokens>[1-9]\d*)(-ub(?P<micro_batch>[1-9]\d*))?(-d(?P<depth>\d+))?"
    r"(-(?P<kv_type>f16|bf16|q8_0|q4_0|q4_1|q5_0|q5_1|iq4_nl))?(-(?P<placement>cpumoe|rpc))?"
)


@dataclass(frozen=True)
class Workload:
    kind: str  # "pp" takes its tokens as a prompt; "tg" decodes them one at a time
    tokens: int
    micro_batch: int = DEFAULT_MICRO_BATCH
    depth: int = 0
    kv_type: str = "f16"
    placement: str = ""  # "cpumoe" keeps the experts in host memory; "rpc" splits the layers over two servers

    @classmethod
    def parse(cls, name: str) -> Self:
        match = NAME.fullmatch(name)
        if not match:
            raise BenchError(f"'{name}' is not a workload such as pp512, pp2048-ub2048 or tg64-d32768-q8_0")
        micro_batch, depth = int(match["micro_batch"] or DEFAULT_MICRO_BATCH), int(match["depth"] or 0)
        kv_type, placement = match["kv_type"] or "f16", match["placement"] or ""
        return cls(match["kind"], int(match["tokens"]), micro_batch, depth, kv_type, placement)

    def __str__(self) -> str:
        return (
            f"{self.kind}{self.tokens}"
            + (f"-ub{self.micro_batch}" if self.micro_batch != DEFAULT_MICRO_BATCH else "")
            + (f"-d{self.depth}" if self.depth else "")
            + (f"-{self.kv_type}" if self.kv_type != "f16" else "")
            + (f"-{self.placement}" if self.placement else "")
        )

    def is_same_at(self, micro_batch: int) -> bool:
        """llama.cpp cuts the micro-batch down to the context, so its size is nothing to a short run."""
        fits = self.depth + self.tokens <= min(self.micro_batch, micro_batch)
        return fits or micro_batch == self.micro_batch


@dataclass(frozen=True)
class Launch:
    """One llama-bench process. It runs every test at every depth."""

    micro_batch: int
    kv_type: str
    workloads: tuple[Workload, ...]
    is_timed: bool = True

    @property
    def wakes(self) -> bool:
        """Whether each prompt follows an untimed one, to raise an idle GPU's clocks. Depth does that too."""
        return self.is_timed and not any(work.depth for work in self.workloads)

    @property
    def placement(self) -> str:
        return self.workloads[0].placement

    def warm_up(self) -> Self:
        """A brief launch that needs about the same kernels."""
        brief = dict.fromkeys(
            replace(
                work, tokens=1 if work.kind == "tg" else work.tokens, depth=min(work.depth, WARM_UP_DEPTH)
            )
            for work in self.workloads
        )
        return replace(self, workloads=tuple(brief), is_timed=False)

    def arguments(self) -> list[str]:
        def listed(values: Iterable[int]) -> str:
            return ",".join(map(str, dict.fromkeys(values))) or "0"

        prompts = listed(work.tokens for work in self.workloads if work.kind == "pp")
        if self.wakes and prompts != "0":
            prompts = ",".join(f"{WAKING_PROMPT},{tokens}" for tokens in prompts.split(","))
        options = {
            "-p": prompts,
            "-n": listed(work.tokens for work in self.workloads if work.kind == "tg"),
            "-d": listed(work.depth for work in self.workloads),
            "-ub": str(self.micro_batch),
            "-b": str(max(self.micro_batch, DEFAULT_BATCH)),
            "-ctk": self.kv_type,
            "-ctv": self.kv_type,
        } | ({"-ncmoe": "1000"} if self.placement == "cpumoe" else {})
        return [word for option in options.items() for word in option]

    def matching(self, prompt: int, generated: int, depth: int) -> list[Workload]:
        """The workloads that one of llama-bench's results stands for."""
        test = ("pp", prompt, depth) if prompt else ("tg", generated, depth)
        return [work for work in self.workloads if (work.kind, work.tokens, work.depth) == test]


def plan_launches(workloads: list[Workload]) -> list[Launch]:
    return [
        launch
        for placement in dict.fromkeys(work.placement for work in workloads)
        for launch in share_launches([work for work in workloads if work.placement == placement])
    ]


def share_launches(workloads: list[Workload]) -> list[Launch]:
    """Each launch loads the model, so workloads share one where that adds no test that was not asked for."""
    largest = max(work.micro_batch for work in workloads)
    at_depth: dict[tuple[int, str, int], list[Workload]] = defaultdict(list)
    for work in workloads:
        at_depth[largest if work.is_same_at(largest) else work.micro_batch, work.kv_type, work.depth].append(
            work
        )
    shared: dict[tuple[int, str, frozenset[tuple[str, int]]], list[Workload]] = defaultdict(list)
    for (micro_batch, kv_type, _), group in at_depth.items():
        shared[micro_batch, kv_type, frozenset((work.kind, work.tokens) for work in group)] += group
    return [Launch(micro_batch, kv_type, tuple(group)) for (micro_batch, kv_type, _), group in shared.items()]
