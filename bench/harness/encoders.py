"""The shapes of production image and audio encoders, as llama.cpp's projector files, and their inputs."""

import wave
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from .shapes import Metadata, Tensor, bias, common, ends, feed_forward, gain, matrix, projections
from .synth import model_metadata

Contents = tuple[Metadata, list[Tensor]]
TEXT_WIDTH = 2048
SAMPLE_RATE = 16000


def text_model() -> Contents:
    """llama.cpp loads a projector only beside a model of its width that has a vocabulary."""
    vocabulary, inner = 256, 256
    settings = common(1, TEXT_WIDTH, 4, 4, 64, 64, vocabulary) | {"feed_forward_length": inner}
    words = [f"{token:x}" for token in range(vocabulary)]
    metadata = model_metadata("llama", settings) | {
        "tokenizer.ggml.model": "test",
        "tokenizer.ggml.tokens": words,
    }
    return metadata, [
        *ends(TEXT_WIDTH, vocabulary),
        gain("blk.0.attn_norm", TEXT_WIDTH),
        gain("blk.0.ffn_norm", TEXT_WIDTH),
        *projections("blk.0", TEXT_WIDTH, inner, inner, "q8_0"),
        *feed_forward("blk.0", "", TEXT_WIDTH, inner, "q8_0", "q8_0"),
    ]


def linear(name: str, inputs: int, outputs: int) -> list[Tensor]:
    return [matrix(name, (inputs, outputs), "f16"), bias(name, (outputs,))]


def layer_norm(name: str, width: int) -> list[Tensor]:
    return [gain(name, width), bias(name, (width,))]


def block_without_qkv(block: str, width: int, inner: int) -> list[Tensor]:
    return [
        *layer_norm(f"{block}.ln1", width),
        *layer_norm(f"{block}.ln2", width),
        *linear(f"{block}.attn_out", width, width),
        *linear(f"{block}.ffn_up", width, inner),
        *linear(f"{block}.ffn_down", inner, width),
    ]


def encoder_metadata(kind: str, projector: str, layers: int, width: int, inner: int, heads: int) -> Metadata:
    settings = {
        "block_count": layers,
        "embedding_length": width,
        "feed_forward_length": inner,
        "projection_dim": TEXT_WIDTH,
        "attention.head_count": heads,
        "attention.layer_norm_epsilon": 1e-6,
    }
    return {
        "general.architecture": "clip",
        "clip.projector_type": projector,
        f"clip.has_{kind}_encoder": True,
        "clip.use_gelu": True,
    } | {f"clip.{kind}.{key}": value for key, value in settings.items()}


def qwen35_vision(layers: int = 27) -> Contents:
    width, inner, patch, side = 1152, 4304, 16, 768
    metadata = encoder_metadata("vision", "qwen3vl_merger", layers, width, inner, 16) | {
        "clip.vision.image_size": side,
        "clip.vision.patch_size": patch,
        "clip.vision.image_mean": [0.5] * 3,
        "clip.vision.image_std": [0.5] * 3,
    }
    tensors = [
        Tensor(f"v.patch_embd.weight{frame}", (patch, patch, 3, width), "f16", 0.0, 0.03)
        for frame in ("", ".1")
    ]
    tensors += [
        bias("v.patch_embd", (width,)),
        Tensor("v.position_embd.weight", (width, (side // patch) ** 2), "f32", 0.0, 0.1),
        *layer_norm("v.post_ln", width),
        *linear("mm.0", 4 * width, 4 * width),
        *linear("mm.2", 4 * width, TEXT_WIDTH),
    ]
    for block in (f"v.blk.{layer}" for layer in range(layers)):
        tensors += linear(f"{block}.attn_qkv", width, 3 * width) + block_without_qkv(block, width, inner)
    return metadata, tensors


def whisper_small(layers: int = 12) -> Contents:
    """With Qwen2-Audio's pooling and projection behind it."""
    width, inner, mel_bins = 768, 3072, 80
    metadata = encoder_metadata("audio", "qwen2a", layers, width, inner, 12)
    tensors = [
        Tensor("a.position_embd.weight", (width, 1500), "f32", 0.0, 0.1),
        *layer_norm("a.post_ln", width),
        *linear("mm.a.fc", width, TEXT_WIDTH),
    ]
    for number, channels in ((1, mel_bins), (2, width)):
        tensors += [
            Tensor(f"a.conv1d.{number}.weight", (3, channels, width), "f16", 0.0, (3 * channels) ** -0.5),
            bias(f"a.conv1d.{number}", (1, width)),
        ]
    for block in (f"a.blk.{layer}" for layer in range(layers)):
        tensors += [
            *linear(f"{block}.attn_q", width, width),
            matrix(f"{block}.attn_k", (width, width), "f16"),
            *linear(f"{block}.attn_v", width, width),
            *block_without_qkv(block, width, inner),
        ]
    return metadata | {"clip.audio.num_mel_bins": mel_bins}, tensors


def write_picture(side: int, path: Path) -> None:
    """Noise, as a PPM file."""
    path.write_bytes(f"P6 {side} {side} 255\n".encode() + np.random.default_rng(1).bytes(3 * side * side))


def write_sound(seconds: int, path: Path) -> None:
    """Noise, as a WAV file."""
    with wave.open(str(path), "wb") as sound:
        sound.setparams((1, 2, SAMPLE_RATE, 0, "NONE", ""))
        sound.writeframes(np.random.default_rng(1).bytes(2 * SAMPLE_RATE * seconds))


@dataclass(frozen=True)
class Encoder:
    describe: Callable[..., Contents]  # takes a number of layers, or nothing for all
    write_input: Callable[[Path], None]


ENCODERS = {
    "qwen35-vision": Encoder(qwen35_vision, partial(write_picture, 1024)),  # 4,096 patches
    "whisper-small": Encoder(whisper_small, partial(write_sound, 20)),  # padded to its window of 30 s
}
