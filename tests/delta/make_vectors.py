"""Writes vectors.h: small cases of the gated delta rule as Hugging Face transformers computes it.

Run it with the Python of `scripts/environment.sh convert`.
"""

import textwrap
from pathlib import Path

import torch
import transformers
from transformers.models.kimi_linear.modeling_kimi_linear import recurrent_kimi_delta_attention
from transformers.models.qwen3_5.modeling_qwen3_5 import torch_recurrent_gated_delta_rule

HEAD_SIZE, HEADS, KEY_HEADS, TOKENS, SEQUENCES = 4, 4, 2, 5, 2


def uniform(low: float, high: float, *shape: int) -> torch.Tensor:
    """Multiples of 1/64, which print exactly and briefly."""
    return torch.round(64 * (low + (high - low) * torch.rand(*shape))) / 64


def c_array(name: str, values: torch.Tensor, c_type: str = "float") -> str:
    suffix = "F" if c_type == "float" else ""
    numbers = ", ".join(f"{round(value, 8)}{suffix}" for value in values.flatten().tolist())
    body = textwrap.fill(numbers, width=110, initial_indent="    ", subsequent_indent="    ")
    return f"static const {c_type} vector_{name}[] = {{\n{body}}};\n"


def main() -> None:
    torch.manual_seed(0)
    rows = (SEQUENCES, TOKENS, HEADS)
    inputs = {
        "queries": uniform(-1, 1, SEQUENCES, TOKENS, KEY_HEADS, HEAD_SIZE),
        "keys": uniform(-0.7, 0.7, SEQUENCES, TOKENS, KEY_HEADS, HEAD_SIZE),
        "values": uniform(-2, 2, *rows, HEAD_SIZE),
        "gates": uniform(-1, 0, *rows),
        "channel_gates": uniform(-1, 0, *rows, HEAD_SIZE),
        "betas": uniform(0, 1, *rows),
        "states": uniform(-1, 1, SEQUENCES, HEADS, HEAD_SIZE, HEAD_SIZE),
        "gate_bias": uniform(-2, 1, HEADS),
        "gate_scale": uniform(-2, -0.1, HEADS),
    }
    # In ggml, head h uses key head h mod KEY_HEADS, and a state is the transpose of transformers'.
    queries, keys = (inputs[name].repeat(1, 1, HEADS // KEY_HEADS, 1) for name in ("queries", "keys"))
    states = inputs["states"].transpose(2, 3)
    activated = inputs["gate_scale"] * torch.nn.functional.softplus(inputs["gates"] + inputs["gate_bias"])
    cases = {
        "scalar": (torch_recurrent_gated_delta_rule, inputs["gates"], inputs["betas"]),
        "raw": (torch_recurrent_gated_delta_rule, activated, inputs["betas"].sigmoid()),
        "channel": (recurrent_kimi_delta_attention, inputs["channel_gates"], inputs["betas"]),
    }

    lines = [
        f"// Written by make_vectors.py with transformers {transformers.__version__}.\n",
        "// clang-format off\n#pragma once\n\n",
        f"#define VECTOR_SIZES {HEAD_SIZE}, {HEADS}, {KEY_HEADS}, {TOKENS}, {SEQUENCES}\n\n",
    ]
    lines += [c_array(name, values) for name, values in inputs.items()]
    for name, (rule, gates, betas) in cases.items():
        outputs, final = rule(
            queries,
            keys,
            inputs["values"],
            g=gates,
            beta=betas,
            initial_state=states,
            output_final_state=True,
        )
        result = torch.cat([outputs.flatten(), final.transpose(2, 3).flatten()])
        lines.append(c_array(f"{name}_result", result, "double"))
    Path(__file__).with_name("vectors.h").write_text("".join(lines))


if __name__ == "__main__":
    main()
