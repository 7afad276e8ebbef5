"""Turns the command's targets (suites, models with workloads, op cases) into lists of things to time."""

import re
from dataclasses import dataclass, field

from . import BenchError
from .shapes import MODELS
from .workloads import Workload

WEIGHT_TYPES = (
    "{f32,f16,bf16,f8_e4m3,q1_0,q2_0,q4_0,q4_1,q5_0,q5_1,q8_0,q2_K,q3_K,q4_K,q5_K,q6_K,iq1_s,iq1_m,"
    "iq2_xxs,iq2_xs,iq2_s,iq3_xxs,iq3_s,iq4_nl,iq4_xs,tq1_0,tq2_0,mxfp4,nvfp4}"
)
DELTA_NET_TOKENS = "{1,2,4,8,9,16,32,64,128,256,512,1024}"
DEFAULT_WORKLOADS = "pp512,tg128"

SUITES = {
    "models": ["llama-8b", "qwen35-9b", "qwen35-35b-a3b"],
    "batches": ["qwen35-35b-a3b:pp{2,4,8,9,16,32,64},pp2048-ub2048"],
    "placements": ["qwen35-35b-a3b:pp2048-cpumoe,tg128-cpumoe,tg128-rpc"],
    "delta-net": [
        f"gated_delta_net:heads={{32,4}},tokens={DELTA_NET_TOKENS}",
        f"gated_delta_net:heads=32,kda=1,tokens={DELTA_NET_TOKENS}",
        "acc:ne0={256,4096}",
    ],
    "experts": [
        "mul_mat_id:type=q4_K,m=512,k=2048,used=8,routing={even,skewed}",
        "mul_mat_id:type=iq3_xxs,m=2048,k=4096,used=6,routing={even,skewed}",
        "mul_mat_id:type=q6_K,m=2048,k=512,used=8,projection=down",
    ],
    "expert-types": [f"mul_mat_id:type={WEIGHT_TYPES},m=512,k=2048,used=8,routing=even"],
    "dense": [
        "mul_mat:type=q4_K,m={4096,14336},k=4096,n={1,8,9,512}",
        "mul_mat:type=q6_K,m=4096,k=14336,n={1,8,9,512}",
    ],
    "attention": [
        "flash_attn_ext:size=128,heads=32,kv_heads=8,tokens={1,512},cells={512,4096}",
        "flash_attn_ext:size=256,heads=16,kv_heads=2,type=q8_0,tokens={1,512},cells=32768",
    ],
    "hyper-connections": ["dsv4_hc_{pre,post}:tokens={1,512}"],
}


@dataclass
class Targets:
    models: dict[str, list[Workload]] = field(default_factory=dict)
    cases: list[str] = field(default_factory=list)


def expand(pattern: str) -> list[str]:
    """A shell's brace expansion: lists {a,b} and ranges {1..8}, not nested."""
    match = re.search(r"\{([^{}]*)\}", pattern)
    if not match:
        if "{" in pattern or "}" in pattern:
            raise BenchError(f"unbalanced braces in '{pattern}'")
        return [pattern]
    choices = match[1].split(",")
    if bounds := re.fullmatch(r"(\d+)\.\.(\d+)", match[1]):
        choices = [str(number) for number in range(int(bounds[1]), int(bounds[2]) + 1)]
        if not choices:
            raise BenchError(f"the range {match[0]} is empty")
    before, after = pattern[: match.start()], pattern[match.end() :]
    return [text for choice in choices for text in expand(before + choice + after)]


def parse_targets(words: list[str]) -> Targets:
    """What is neither a suite nor a model is an op case, for time-ops to judge. Repeats are dropped."""
    targets = Targets()
    patterns = [pattern for word in words for name in expand(word) for pattern in SUITES.get(name, [name])]
    for target in dict.fromkeys(text for pattern in patterns for text in expand(pattern)):
        model, _, names = target.partition(":")
        if model in MODELS:
            added = map(Workload.parse, (names or DEFAULT_WORKLOADS).split(","))
            targets.models[model] = list(dict.fromkeys([*targets.models.get(model, []), *added]))
        elif re.fullmatch(r"\S+", target):
            targets.cases.append(target)
        else:
            raise BenchError(f"'{target}' is not a target")
    return targets
