"""Writes vectors.h: the hyper-connections of a small DeepSeek-V4 layer as transformers computes them.

Run it with the Python of `scripts/environment.sh convert`.
"""

import sys
from pathlib import Path
from types import SimpleNamespace

import torch
import transformers
from transformers.models.deepseek_v4 import modeling_deepseek_v4 as v4

sys.path.insert(0, str(Path(__file__).parents[1] / "delta"))
from make_vectors import c_array, uniform

WIDTH, TOKENS, STREAMS, MIXES, ROUNDS, EPSILON, NORM_EPSILON = 4, 3, 4, 24, 20, 1e-6, 1e-3


def main() -> None:
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    inputs = {
        "streams": uniform(-2, 2, 1, TOKENS, STREAMS, WIDTH),
        "updates": uniform(-2, 2, 1, TOKENS, WIDTH),
        "projection": uniform(-1, 1, MIXES, STREAMS * WIDTH),
        "scales": torch.tensor([0.5, 0.75, 2.5]),
        "biases": uniform(-1, 1, MIXES),
    }
    site = v4.DeepseekV4HyperConnection(
        SimpleNamespace(
            hidden_size=WIDTH,
            hc_mult=STREAMS,
            hc_sinkhorn_iters=ROUNDS,
            hc_eps=EPSILON,
            rms_norm_eps=NORM_EPSILON,
        )
    )
    site.load_state_dict({"fn": inputs["projection"], "scale": inputs["scales"], "base": inputs["biases"]})
    post, mixing, collapsed = site(inputs["streams"])

    # Both of the layer's sites are this one. Its attention returns the updates, and its experts their input.
    layer = SimpleNamespace(
        attn_hc=site,
        ffn_hc=site,
        input_layernorm=torch.nn.Identity(),
        post_attention_layernorm=torch.nn.Identity(),
        self_attn=lambda _: (inputs["updates"], None),
        mlp=lambda hidden, input_ids: hidden,
    )
    results = {
        "post": post,
        "mixing": mixing,
        "collapsed": collapsed,
        "layer": v4.DeepseekV4DecoderLayer.forward(layer, inputs["streams"]),
    }
    constants = {
        "WIDTH": WIDTH,
        "TOKENS": TOKENS,
        "ROUNDS": ROUNDS,
        "EPSILON": EPSILON,
        "NORM_EPSILON": NORM_EPSILON,
    }
    Path(__file__).with_name("vectors.h").write_text(
        f"// Written by {Path(__file__).name} with transformers {transformers.__version__}.\n"
        "// clang-format off\n#pragma once\n\n"
        + "".join(f"#define VECTOR_{name} {value}\n" for name, value in constants.items())
        + "".join("\n" + c_array(name, values, "double") for name, values in (inputs | results).items())
    )


if __name__ == "__main__":
    main()
