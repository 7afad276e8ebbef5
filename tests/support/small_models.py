"""Small models with random weights that llama.cpp's programs can run on text, as metadata and tensors."""

import re
from dataclasses import replace

from harness.shapes import Tensor, gain, matrix, qwen35
from harness.synth import model_metadata

WIDTH = 256


def hybrid_model():
    """Qwen3.5 MoE with a next-token head and letters for words. In f32, so that the CPU rounds little."""
    words = ["<unk>", "<s>", "</s>", "<0x0A>", "\u2581", *map(chr, range(33, 127))]
    architecture, settings, tensors = qwen35(4, WIDTH, 2, 2, 16, 256, 8, used=2, vocabulary=len(words))
    head = [replace(t, name=t.name.replace("blk.3", "blk.4")) for t in tensors if t.name.startswith("blk.3")]
    head += [gain(f"blk.4.nextn.{part}norm", WIDTH) for part in "eh"]
    head += [matrix("blk.4.nextn.eh_proj", (2 * WIDTH, WIDTH), "f32")]
    metadata = model_metadata(architecture, settings | {"block_count": 5, "nextn_predict_layers": 1}) | {
        "tokenizer.ggml.model": "llama",
        "tokenizer.ggml.tokens": words,
        "tokenizer.ggml.token_type": [2, 3, 3, 6] + [1] * (len(words) - 4),
    }
    # Widely spread logits seldom tie.
    tensors = [replace(t, deviation=1.0) if t.name == "output.weight" else t for t in tensors]
    return metadata, [replace(t, type="f32") for t in tensors + head]


def adapter(model_tensors):
    metadata = {"general.architecture": "qwen35moe", "general.type": "adapter", "adapter.type": "lora"}
    tensors = []
    for base in model_tensors:
        if re.search(r"blk\.[0-3]\.(attn_qkv|attn_output|ffn_(up|down)_exps)", base.name):
            depth, rows, *experts = base.shape
            tensors.append(Tensor(f"{base.name}.lora_a", (depth, 4, *experts), "f32", 0.0, depth**-0.5))
            tensors.append(Tensor(f"{base.name}.lora_b", (4, rows, *experts), "f32", 0.0, 0.5))
    return metadata | {"adapter.lora.alpha": 4.0}, tensors


def projector():
    """Gemma 3's, with one layer, for images of 32 x 32. It has a convolution and a pooling."""
    width = 64
    vision = {
        "embedding_length": width,
        "feed_forward_length": 2 * width,
        "block_count": 1,
        "projection_dim": WIDTH,
        "attention.head_count": 1,
        "attention.layer_norm_epsilon": 1e-6,
        "image_size": 32,
        "patch_size": 4,
        "image_mean": [0.5] * 3,
        "image_std": [0.5] * 3,
    }
    metadata = {
        "general.architecture": "clip",
        "clip.projector_type": "gemma3",
        "clip.has_vision_encoder": True,
    }
    tensors = [
        matrix("v.patch_embd", (4, 4, 3, width), "f32"),
        matrix("v.position_embd", (width, 64), "f32"),
        *(matrix(f"v.blk.0.attn_{part}", (width, width), "f32") for part in ("q", "k", "v", "out")),
        matrix("v.blk.0.ffn_up", (width, 2 * width), "f32"),
        matrix("v.blk.0.ffn_down", (2 * width, width), "f32"),
        *(gain(name, width) for name in ("v.blk.0.ln1", "v.blk.0.ln2", "v.post_ln", "mm.soft_emb_norm")),
        matrix("mm.input_projection", (WIDTH, width), "f32"),
    ]
    return metadata | {f"clip.vision.{key}": value for key, value in vision.items()}, tensors
