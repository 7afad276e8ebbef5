"""The tensors and settings of production models, without their weights."""

from collections.abc import Callable
from dataclasses import dataclass, replace

Metadata = dict[str, object]
Description = tuple[str, Metadata, list["Tensor"]]  # architecture, its settings, tensors


@dataclass
class Tensor:
    name: str
    shape: tuple[int, ...]
    type: str
    mean: float = 0.0
    deviation: float = 0.0
    read_share: float = 1.0  # the part of it that one decoded token reads
    skew: float = 0.0  # of an f32 matrix: its nth row is scaled by n to this negative power


def matrix(name: str, shape: tuple[int, ...], type: str, read_share: float = 1.0) -> Tensor:
    return Tensor(f"{name}.weight", shape, type, 0.0, shape[0] ** -0.5, read_share)


def gain(name: str, size: int) -> Tensor:
    return Tensor(f"{name}.weight", (size,), "f32", 1.0, 0.02)


def bias(name: str, shape: tuple[int, ...]) -> Tensor:
    return Tensor(f"{name}.bias", shape, "f32", 0.0, 0.02)


def ends(width: int, vocabulary: int) -> list[Tensor]:
    """The embedding and the output head. K-quants need rows of whole blocks of 256."""
    embedding, head = ("q8_0", "q8_0") if width % 256 else ("q4_K", "q6_K")
    return [
        Tensor("token_embd.weight", (width, vocabulary), embedding, 0.0, 1.0, 0.0),
        gain("output_norm", width),
        matrix("output", (width, vocabulary), head),
    ]


def projections(block: str, width: int, query_width: int, kv_width: int, type: str) -> list[Tensor]:
    """The four matrices of an attention layer."""
    outputs = {"q": query_width, "k": kv_width, "v": kv_width}
    return [
        *(matrix(f"{block}.attn_{part}", (width, rows), type) for part, rows in outputs.items()),
        matrix(f"{block}.attn_output", (query_width, width), type),
    ]


def feed_forward(
    block: str,
    suffix: str,
    width: int,
    inner: int,
    up: str,
    down: str,
    experts: tuple[int, ...] = (),
    read_share: float = 1.0,
) -> list[Tensor]:
    return [
        matrix(f"{block}.ffn_gate{suffix}", (width, inner, *experts), up, read_share),
        matrix(f"{block}.ffn_up{suffix}", (width, inner, *experts), up, read_share),
        matrix(f"{block}.ffn_down{suffix}", (inner, width, *experts), down, read_share),
    ]


def common(
    layers: int, width: int, heads: int, kv_heads: int, head: int, rope: int, vocabulary: int
) -> Metadata:
    return {
        "block_count": layers,
        "context_length": 262144,
        "embedding_length": width,
        "vocab_size": vocabulary,
        "attention.head_count": heads,
        "attention.head_count_kv": kv_heads,
        "attention.key_length": head,
        "attention.value_length": head,
        "attention.layer_norm_rms_epsilon": 1e-6,
        "rope.dimension_count": rope,
        "rope.freq_base": 1e7,
    }


def llama(layers: int, width: int, inner: int, vocabulary: int) -> Description:
    heads, kv_width = width // 128, width // 4
    metadata = common(layers, width, heads, heads // 4, 128, 128, vocabulary) | {"feed_forward_length": inner}
    tensors = ends(width, vocabulary)
    for layer in range(layers):
        block, wide = f"blk.{layer}", "q6_K" if layer % 2 else "q4_K"
        tensors += [
            gain(f"{block}.attn_norm", width),
            gain(f"{block}.ffn_norm", width),
            matrix(f"{block}.attn_q", (width, width), "q4_K"),
            matrix(f"{block}.attn_k", (width, kv_width), "q4_K"),
            matrix(f"{block}.attn_v", (width, kv_width), wide),
            matrix(f"{block}.attn_output", (width, width), "q4_K"),
            *feed_forward(block, "", width, inner, "q4_K", wide),
        ]
    return "llama", metadata, tensors


def llama2(layers: int) -> Description:
    width, inner, heads, vocabulary = 4096, 11008, 32, 32000
    metadata = common(layers, width, heads, heads, 128, 128, vocabulary) | {"feed_forward_length": inner}
    tensors = ends(width, vocabulary)
    for layer in range(layers):
        block = f"blk.{layer}"
        tensors += [gain(f"{block}.attn_norm", width), gain(f"{block}.ffn_norm", width)]
        tensors += projections(block, width, width, width, "q4_0")
        tensors += feed_forward(block, "", width, inner, "q4_0", "q4_0")
    return "llama", metadata, tensors


def gpt_oss(layers: int) -> Description:
    """Every matrix of a layer has a bias, each expert's too."""
    width, vocabulary, heads, kv_heads, head, experts, used = 2880, 201088, 64, 8, 64, 32, 4
    metadata = common(layers, width, heads, kv_heads, head, head, vocabulary) | {
        "attention.sliding_window": 128,
        "feed_forward_length": width,
        "expert_count": experts,
        "expert_used_count": used,
        "expert_feed_forward_length": width,
    }
    tensors = ends(width, vocabulary)
    for layer in range(layers):
        block = f"blk.{layer}"
        matrices = [
            *projections(block, width, heads * head, kv_heads * head, "q8_0"),
            matrix(f"{block}.ffn_gate_inp", (width, experts), "f32"),
            *feed_forward(block, "_exps", width, width, "mxfp4", "mxfp4", (experts,), used / experts),
        ]
        tensors += [
            gain(f"{block}.attn_norm", width),
            gain(f"{block}.attn_sinks", heads),
            gain(f"{block}.post_attention_norm", width),
            *matrices,
            *(bias(tensor.name.removesuffix(".weight"), tensor.shape[1:]) for tensor in matrices),
        ]
    return "gpt-oss", metadata, tensors


def gemma3(layers: int) -> Description:
    """A norm stands before and after both attention and the feed-forward."""
    width, inner, vocabulary, heads, kv_heads, head = 3840, 15360, 262208, 16, 8, 256
    metadata = common(layers, width, heads, kv_heads, head, head, vocabulary) | {
        "attention.sliding_window": 1024,
        "feed_forward_length": inner,
    }
    tensors = ends(width, vocabulary)
    for layer in range(layers):
        block = f"blk.{layer}"
        tensors += [
            *(gain(f"{block}.{part}_norm", width) for part in ("attn", "post_attention", "ffn", "post_ffw")),
            *(gain(f"{block}.attn_{part}_norm", head) for part in "qk"),
            *projections(block, width, heads * head, kv_heads * head, "iq4_xs"),
            *feed_forward(block, "", width, inner, "iq4_xs", "iq4_xs"),
        ]
    return "gemma3", metadata, tensors


def mamba2_layer(block: str, width: int, heads: int, inner: int, groups: int, state: int) -> list[Tensor]:
    channels = inner + 2 * groups * state
    return [
        matrix(f"{block}.ssm_in", (width, inner + channels + heads), "iq4_nl"),
        matrix(f"{block}.ssm_conv1d", (4, channels), "f32"),
        bias(f"{block}.ssm_conv1d", (channels,)),
        Tensor(f"{block}.ssm_dt.bias", (heads,), "f32", -2.0, 1.0),
        Tensor(f"{block}.ssm_a", (1, heads), "f32", -1.0, 0.2),
        Tensor(f"{block}.ssm_d", (1, heads), "f32", 1.0, 0.1),
        Tensor(f"{block}.ssm_norm.weight", (inner // groups, groups), "f32", 1.0, 0.02),
        matrix(f"{block}.ssm_out", (inner, width), "q4_K"),
    ]


def nemotron(layers: int) -> Description:
    """Nemotron 3 Nano. A layer is Mamba-2, attention or experts alone, and the experts have no gate."""
    width, vocabulary, heads, kv_heads = 2688, 131072, 32, 2
    ssm_heads, ssm_inner, ssm_groups, ssm_state = 64, 4096, 8, 128
    experts, used, inner = 128, 6, 1856
    period = ["mamba", "experts", "mamba", "experts", "mamba", "attention", "experts"]
    kinds = [period[layer % len(period)] for layer in range(layers)]
    metadata = common(layers, width, heads, kv_heads, 128, 128, vocabulary) | {
        "attention.head_count_kv": [kv_heads if kind == "attention" else 0 for kind in kinds],
        "attention.layer_norm_epsilon": 1e-5,
        "feed_forward_length": [inner if kind == "experts" else 0 for kind in kinds],
        "ssm.conv_kernel": 4,
        "ssm.inner_size": ssm_inner,
        "ssm.state_size": ssm_state,
        "ssm.time_step_rank": ssm_heads,
        "ssm.group_count": ssm_groups,
        "expert_count": experts,
        "expert_used_count": used,
        "expert_feed_forward_length": inner,
        "expert_shared_count": 1,
        "expert_shared_feed_forward_length": 2 * inner,
        "expert_weights_norm": True,
        "expert_weights_scale": 2.5,
    }
    tensors = ends(width, vocabulary)
    for layer, kind in enumerate(kinds):
        block = f"blk.{layer}"
        tensors.append(gain(f"{block}.attn_norm", width))
        if kind == "mamba":
            tensors += mamba2_layer(block, width, ssm_heads, ssm_inner, ssm_groups, ssm_state)
        elif kind == "attention":
            tensors += projections(block, width, heads * 128, kv_heads * 128, "q8_0")
        else:
            tensors += [
                matrix(f"{block}.ffn_gate_inp", (width, experts), "f32"),
                bias(f"{block}.exp_probs_b", (experts,)),
                matrix(f"{block}.ffn_up_exps", (width, inner, experts), "iq4_nl", used / experts),
                matrix(f"{block}.ffn_down_exps", (inner, width, experts), "iq4_nl", used / experts),
                matrix(f"{block}.ffn_up_shexp", (width, 2 * inner), "iq4_nl"),
                matrix(f"{block}.ffn_down_shexp", (2 * inner, width), "q8_0"),
            ]
    return "nemotron_h_moe", metadata, tensors


def qwen35(
    layers: int,
    width: int,
    heads: int,
    kv_heads: int,
    value_heads: int,
    inner: int,
    experts: int = 0,
    used: int = 8,
    vocabulary: int = 248320,
) -> Description:
    values = value_heads * 128
    channels = 2 * 16 * 128 + values
    metadata = common(layers, width, heads, kv_heads, 256, 64, vocabulary) | {
        "rope.dimension_sections": [11, 11, 10, 0],
        "full_attention_interval": 4,
        "ssm.conv_kernel": 4,
        "ssm.inner_size": values,
        "ssm.state_size": 128,
        "ssm.time_step_rank": value_heads,
        "ssm.group_count": 16,
        "feed_forward_length": inner,
    }
    if experts:
        metadata |= {
            "expert_count": experts,
            "expert_used_count": used,
            "expert_feed_forward_length": inner,
            "expert_shared_feed_forward_length": inner,
        }
    tensors = ends(width, vocabulary)
    for layer in range(layers):
        block, wide = f"blk.{layer}", "q6_K" if layer % 2 else "q4_K"
        tensors += [gain(f"{block}.attn_norm", width), gain(f"{block}.post_attention_norm", width)]
        if layer % 4 == 3:
            tensors += [
                matrix(f"{block}.attn_q", (width, heads * 512), "q4_K"),
                matrix(f"{block}.attn_k", (width, kv_heads * 256), "q4_K"),
                matrix(f"{block}.attn_v", (width, kv_heads * 256), "q6_K"),
                matrix(f"{block}.attn_output", (heads * 256, width), "q4_K"),
                gain(f"{block}.attn_q_norm", 256),
                gain(f"{block}.attn_k_norm", 256),
            ]
        else:
            tensors += [
                matrix(f"{block}.attn_qkv", (width, channels), wide),
                matrix(f"{block}.attn_gate", (width, values), "q4_K"),
                matrix(f"{block}.ssm_conv1d", (4, channels), "f32"),
                Tensor(f"{block}.ssm_dt.bias", (value_heads,), "f32", -2.0, 1.0),
                Tensor(f"{block}.ssm_a", (value_heads,), "f32", -1.0, 0.2),
                matrix(f"{block}.ssm_beta", (width, value_heads), "q4_K"),
                matrix(f"{block}.ssm_alpha", (width, value_heads), "q4_K"),
                gain(f"{block}.ssm_norm", 128),
                matrix(f"{block}.ssm_out", (values, width), "q4_K"),
            ]
        if experts:
            tensors += [
                matrix(f"{block}.ffn_gate_inp", (width, experts), "f32"),
                matrix(f"{block}.ffn_gate_inp_shexp", (width,), "f32"),
                *feed_forward(block, "_exps", width, inner, "q4_K", wide, (experts,), used / experts),
                *feed_forward(block, "_shexp", width, inner, "q4_K", wide),
            ]
        else:
            tensors += feed_forward(block, "", width, inner, "q4_K", wide)
    return "qwen35moe" if experts else "qwen35", metadata, tensors


def qwen3_next(layers: int) -> Description:
    """Qwen3.5's layout, but with one projection for beta and alpha."""
    width, value_heads = 2048, 32
    _, metadata, tensors = qwen35(layers, width, 16, 2, value_heads, 512, 512, used=10, vocabulary=151936)
    del metadata["rope.dimension_sections"]
    joined = [
        matrix(tensor.name.replace("beta.weight", "ba"), (width, 2 * value_heads), tensor.type)
        if ".ssm_beta." in tensor.name
        else tensor
        for tensor in tensors
        if ".ssm_alpha." not in tensor.name
    ]
    return "qwen3next", metadata, joined


def kimi_delta_layer(block: str, width: int, heads: int) -> list[Tensor]:
    channels = heads * 128
    return [
        *(matrix(f"{block}.attn_{part}", (width, channels), "q4_K") for part in "qkv"),
        *(matrix(f"{block}.ssm_conv1d_{part}", (4, 1, channels), "f32") for part in "qkv"),
        *(matrix(f"{block}.ssm_{gate}_a", (width, 128), "q4_K") for gate in "fg"),
        *(matrix(f"{block}.ssm_{gate}_b", (128, channels), "q8_0") for gate in "fg"),
        matrix(f"{block}.ssm_beta", (width, heads), "q4_K"),
        Tensor(f"{block}.ssm_a", (1, heads), "f32", -1.0, 0.2),
        Tensor(f"{block}.ssm_dt.bias", (channels,), "f32", -2.0, 1.0),
        gain(f"{block}.ssm_norm", 128),
    ]


def kimi_latent_layer(block: str, width: int, heads: int) -> list[Tensor]:
    return [
        matrix(f"{block}.attn_q", (width, heads * 192), "q4_K"),
        matrix(f"{block}.attn_kv_a_mqa", (width, 576), "q4_K"),
        gain(f"{block}.attn_kv_a_norm", 512),
        matrix(f"{block}.attn_k_b", (128, 512, heads), "q8_0"),
        matrix(f"{block}.attn_v_b", (512, 128, heads), "q4_K"),
    ]


def kimi_linear(layers: int) -> Description:
    width, heads, vocabulary, experts = 2304, 32, 163840, 256
    is_latent = [layer % 4 == 3 for layer in range(layers)]
    metadata = common(layers, width, heads, 1, 576, 64, vocabulary) | {
        "attention.head_count_kv": list(map(int, is_latent)),
        "attention.value_length": 512,
        "attention.key_length_mla": 192,
        "attention.value_length_mla": 128,
        "attention.kv_lora_rank": 512,
        "attention.layer_norm_rms_epsilon": 1e-5,
        "ssm.conv_kernel": 4,
        "kda.head_dim": 128,
        "feed_forward_length": 9216,
        "leading_dense_block_count": 1,
        "expert_count": experts,
        "expert_used_count": 8,
        "expert_feed_forward_length": 1024,
        "expert_shared_count": 1,
        "expert_weights_scale": 2.446,
        "expert_gating_func": 2,
    }
    tensors = ends(width, vocabulary)
    for layer, latent in enumerate(is_latent):
        block, wide = f"blk.{layer}", "q6_K" if layer % 2 else "q4_K"
        tensors += [
            gain(f"{block}.attn_norm", width),
            *(kimi_latent_layer if latent else kimi_delta_layer)(block, width, heads),
            matrix(f"{block}.attn_output", (heads * 128, width), "q4_K"),
            gain(f"{block}.ffn_norm", width),
        ]
        if layer == 0:
            tensors += feed_forward(block, "", width, 9216, "q4_K", wide)
            continue
        tensors += [
            matrix(f"{block}.ffn_gate_inp", (width, experts), "f32"),
            Tensor(f"{block}.exp_probs_b.bias", (experts,), "f32", 0.0, 0.01),
            *feed_forward(block, "_exps", width, 1024, "q4_K", wide, (experts,), 8 / experts),
            *feed_forward(block, "_shexp", width, 1024, "q4_K", wide),
        ]
    return "kimi-linear", metadata, tensors


def compressor(name: str, width: int, head: int, ratio: int) -> list[Tensor]:
    size = head * (2 if ratio == 4 else 1)
    return [
        matrix(f"{name}_kv", (width, size), "q8_0"),
        matrix(f"{name}_gate", (width, size), "q8_0"),
        matrix(f"{name}_ape", (size, ratio), "f32"),
        gain(f"{name}_norm", head),
    ]


def hyper_connection(name: str, width: int, mixes: int, scales: int) -> list[Tensor]:
    return [
        matrix(f"{name}_fn", (4 * width, mixes), "f32"),
        matrix(f"{name}_base", (mixes,), "f32"),
        gain(f"{name}_scale", scales),
    ]


@dataclass(frozen=True)
class DeepSeekSize:
    """The defaults are DeepSeek-V4-Flash's."""

    width: int = 4096
    vocabulary: int = 129280
    heads: int = 64
    head: int = 512
    groups: int = 8
    rank: int = 1024
    inner: int = 2048
    indexer_heads: int = 64
    picks: int = 512


def deepseek4(layers: int, size: DeepSeekSize) -> Description:
    width, vocabulary, heads, head, rank = size.width, size.vocabulary, size.heads, size.head, size.rank
    hashed = 3
    ratios = [0 if layer < 2 else 128 if layer % 2 else 4 for layer in range(layers)]
    metadata = common(layers, width, heads, 1, head, head // 8, vocabulary) | {
        "rope.freq_base": 1e4,
        "attention.q_lora_rank": rank,
        "attention.sliding_window": 128,
        "expert_count": 256,
        "expert_used_count": 6,
        "expert_feed_forward_length": size.inner,
        "expert_shared_count": 1,
        "expert_weights_scale": 1.5,
        "expert_weights_norm": True,
        "expert_gating_func": 4,
        "swiglu_clamp_exp": 10.0,
        "attention.indexer.head_count": size.indexer_heads,
        "attention.indexer.key_length": 128,
        "attention.indexer.top_k": size.picks,
        "attention.output_group_count": size.groups,
        "attention.output_lora_rank": rank,
        "attention.compress_rope_freq_base": 160000.0,
        "attention.compress_ratios": ratios,
        "hyper_connection.count": 4,
        "hyper_connection.sinkhorn_iterations": 20,
        "hyper_connection.epsilon": 1e-6,
        "hash_layer_count": hashed,
    }
    tensors = ends(width, vocabulary) + hyper_connection("output_hc", width, 4, 1)
    for layer, ratio in enumerate(ratios):
        block = f"blk.{layer}"
        tensors += [
            gain(f"{block}.attn_norm", width),
            gain(f"{block}.attn_sinks", heads),
            matrix(f"{block}.attn_q_a", (width, rank), "q8_0"),
            gain(f"{block}.attn_q_a_norm", rank),
            matrix(f"{block}.attn_q_b", (rank, heads * head), "q8_0"),
            matrix(f"{block}.attn_kv", (width, head), "q8_0"),
            gain(f"{block}.attn_kv_a_norm", head),
            matrix(f"{block}.attn_output_a", (heads * head // size.groups, size.groups * rank), "q8_0"),
            matrix(f"{block}.attn_output_b", (size.groups * rank, width), "q8_0"),
            *hyper_connection(f"{block}.hc_attn", width, 24, 3),
            *hyper_connection(f"{block}.hc_ffn", width, 24, 3),
            gain(f"{block}.ffn_norm", width),
            matrix(f"{block}.ffn_gate_inp", (width, 256), "f32"),
            *feed_forward(block, "_exps", width, size.inner, "iq3_xxs", "iq3_xxs", (256,), 6 / 256),
            *feed_forward(block, "_shexp", width, size.inner, "q8_0", "q8_0"),
        ]
        if ratio:
            tensors += compressor(f"{block}.attn_compressor", width, head, ratio)
        if ratio == 4:
            tensors += [
                matrix(f"{block}.indexer.proj", (width, size.indexer_heads), "f32"),
                matrix(f"{block}.indexer.attn_q_b", (rank, size.indexer_heads * 128), "q8_0"),
                *compressor(f"{block}.indexer_compressor", width, 128, ratio),
            ]
        if layer < hashed:
            tensors.append(Tensor(f"{block}.ffn_gate_tid2eid.weight", (6, vocabulary), "i32", read_share=0.0))
        else:
            tensors.append(Tensor(f"{block}.exp_probs_b.bias", (256,), "f32", 0.0, 0.01))
    return "deepseek4", metadata, tensors


def with_mtp_layer(describe: Callable[[int], Description], layers: int) -> Description:
    """Qwen3.5's is a layer of attention after the others, which also takes their output."""
    architecture, metadata, tensors = describe(layers)
    if not architecture.startswith("qwen35"):
        return architecture, metadata, tensors
    block, width = f"blk.{layers}", tensors[0].shape[0]
    attention = [tensor for tensor in describe(4)[2] if tensor.name.startswith("blk.3.")]
    tensors += [replace(tensor, name=tensor.name.replace("blk.3", block)) for tensor in attention]
    tensors += [gain(f"{block}.nextn.{name}", width) for name in ("enorm", "hnorm", "shared_head_norm")]
    tensors.append(matrix(f"{block}.nextn.eh_proj", (2 * width, width), "q8_0"))
    return architecture, metadata | {"block_count": layers + 1, "nextn_predict_layers": 1}, tensors


def with_skewed_routers(tensors: list[Tensor]) -> list[Tensor]:
    """Of 256 experts, the first third then gets about four in five picks."""
    return [replace(tensor, skew=0.3) if ".ffn_gate_inp." in tensor.name else tensor for tensor in tensors]


# name: (layers, description). A name that ends in -8l or -21l has only that many layers, which fit one disk.
MODELS: dict[str, tuple[int, Callable[[int], Description]]] = {
    "llama-tiny": (4, lambda layers: llama(layers, 512, 256, 256)),  # for trying the benchmark itself
    "llama-8b": (32, lambda layers: llama(layers, 4096, 14336, 128256)),
    "qwen35-0.8b": (24, lambda layers: qwen35(layers, 1024, 8, 2, 16, 3584)),
    "qwen35-9b": (32, lambda layers: qwen35(layers, 4096, 16, 4, 32, 12288)),
    "qwen35-35b-a3b": (40, lambda layers: qwen35(layers, 2048, 16, 2, 32, 512, 256)),
    "qwen3-next-80b-8l": (8, qwen3_next),
    "kimi-linear-48b-8l": (8, kimi_linear),
    "deepseek4-flash-8l": (8, lambda layers: deepseek4(layers, DeepSeekSize())),
    "llama2-7b-q4_0": (32, llama2),
    "gpt-oss-20b": (24, gpt_oss),
    "gemma3-12b-iq4": (48, gemma3),
    "nemotron-30b-21l": (21, nemotron),
}
