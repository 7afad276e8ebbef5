"""Writes GGUF files with a production model's shapes and random weights.

The weights are valid blocks from ggml's own quantiser, so activations stay finite and the experts are
picked about evenly. Most files have no vocabulary: llama-bench reads them, text tools do not.
"""

import ctypes
import functools
import math
import os
import shutil
import struct
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from . import BenchError
from .shapes import MODELS, Metadata, Tensor, with_mtp_layer, with_skewed_routers

TYPE_IDS = {
    "f32": 0,
    "f16": 1,
    "q4_0": 2,
    "q8_0": 8,
    "q4_K": 12,
    "q6_K": 14,
    "iq3_xxs": 18,
    "iq4_nl": 20,
    "iq4_xs": 23,
    "i32": 26,
    "mxfp4": 39,
}
ALIGNMENT = 32
POOL_BYTES = 32 << 20
POOL_ROWS = 2048
ROW_LENGTH = 256


def padded(size: int) -> int:
    return size + -size % ALIGNMENT


def text(value: str) -> bytes:
    return struct.pack("<Q", len(value.encode())) + value.encode()


def typed(value: object) -> bytes:
    if isinstance(value, bool):
        return struct.pack("<I?", 7, value)
    if isinstance(value, int):
        return struct.pack("<II", 4, value)
    if isinstance(value, float):
        return struct.pack("<If", 6, value)
    if isinstance(value, list):  # integers are signed here, and the items share one type
        items = [struct.pack("<Ii", 5, item) if isinstance(item, int) else typed(item) for item in value]
        return struct.pack("<I4sQ", 9, items[0][:4], len(items)) + b"".join(item[4:] for item in items)
    return struct.pack("<I", 8) + text(str(value))


@functools.cache
def load_ggml(llama_bin: Path) -> ctypes.CDLL:
    ggml = ctypes.CDLL(str(llama_bin / "libggml-base.so"))
    ggml.ggml_row_size.restype = ctypes.c_size_t
    return ggml


def row_bytes(llama_bin: Path, type: str, elements: int) -> int:
    return int(load_ggml(llama_bin).ggml_row_size(TYPE_IDS[type], ctypes.c_int64(elements)))


class Weights:
    """Random tensor contents, cut from a pool of quantised rows for each type and deviation."""

    def __init__(self, llama_bin: Path) -> None:
        self.llama_bin = llama_bin
        self.random = np.random.default_rng(1)
        self.pool = functools.cache(self.make_pool)

    def make_pool(self, type: str, deviation: float) -> NDArray[np.uint8]:
        values = self.random.normal(0, deviation, (POOL_ROWS, ROW_LENGTH)).astype(np.float32)
        importance = np.ones(ROW_LENGTH, np.float32)
        rows = np.empty((POOL_ROWS, row_bytes(self.llama_bin, type, ROW_LENGTH)), np.uint8)
        sizes = map(ctypes.c_int64, (0, POOL_ROWS, ROW_LENGTH))
        quantise = load_ggml(self.llama_bin).ggml_quantize_chunk
        quantise(TYPE_IDS[type], values.ctypes, rows.ctypes, *sizes, importance.ctypes)
        return rows[self.random.integers(POOL_ROWS, size=POOL_BYTES // rows.shape[1])]

    def pieces(self, tensor: Tensor) -> Iterator[memoryview]:
        elements = math.prod(tensor.shape)
        if tensor.type == "i32":  # distinct experts, out of 256, for each token
            used, tokens = tensor.shape
            first = self.random.integers(256, size=(tokens, 1))
            yield ((first + 37 * np.arange(used)) % 256).astype(np.int32).data
        elif tensor.type == "f32":
            rows = self.random.normal(tensor.mean, tensor.deviation, elements).reshape(-1, tensor.shape[0])
            scales = np.arange(1.0, len(rows) + 1)[:, None] ** -tensor.skew
            yield (rows * scales).astype(np.float32).ravel().data
        else:
            pool, left = self.pool(tensor.type, tensor.deviation), elements // ROW_LENGTH
            while left:
                piece = pool[self.random.integers(len(pool) // 2) :][:left]
                yield piece.data
                left -= len(piece)


class RandomFile:
    """A GGUF file with this metadata and random tensors."""

    def __init__(self, llama_bin: Path, path: Path, metadata: Metadata, tensors: list[Tensor]) -> None:
        self.llama_bin, self.path, self.tensors = llama_bin, path, tensors
        header = b"GGUF" + struct.pack("<IQQ", 3, len(self.tensors), len(metadata))
        header += b"".join(text(key) + typed(value) for key, value in metadata.items())
        offset, self.bytes_per_token = 0, 0.0
        for tensor in self.tensors:
            rank, size = len(tensor.shape), row_bytes(llama_bin, tensor.type, math.prod(tensor.shape))
            header += text(tensor.name)
            header += struct.pack(f"<I{rank}QIQ", rank, *tensor.shape, TYPE_IDS[tensor.type], offset)
            offset += padded(size)
            self.bytes_per_token += size * tensor.read_share
        self.header = header.ljust(padded(len(header)), b"\0")
        self.size = len(self.header) + offset

    def is_current(self) -> bool:
        if not self.path.exists() or self.path.stat().st_size != self.size:
            return False
        with self.path.open("rb") as file:
            return file.read(len(self.header)) == self.header

    def write(self) -> None:
        weights, partial = Weights(self.llama_bin), self.path.with_suffix(".partial")
        with partial.open("wb") as out:
            out.write(self.header)
            for tensor in self.tensors:
                out.writelines(weights.pieces(tensor))
                out.write(bytes(-out.tell() % ALIGNMENT))
            out.flush()
            os.fsync(out.fileno())  # or the kernel would write it back during a timed run
        partial.replace(self.path)


class ModelFile(RandomFile):
    """A model in the models folder, whole or cut to its first layers. For llama-server it has a vocabulary of
    numbers, experts that are picked unevenly, and a layer for MTP."""

    def __init__(
        self, llama_bin: Path, folder: Path, name: str, layers: int | None = None, for_server: bool = False
    ) -> None:
        all_layers, describe = MODELS[name]
        layers = layers or all_layers
        path = folder / (f"{name}.gguf" if layers == all_layers else f"{name}.first{layers}.gguf")
        architecture, settings, tensors = with_mtp_layer(describe, layers) if for_server else describe(layers)
        metadata = model_metadata(architecture, settings)
        if for_server:
            words = [f"{token:x}" for token in range(tensors[0].shape[1])]
            metadata |= {"tokenizer.ggml.model": "test", "tokenizer.ggml.tokens": words}
            path, tensors = path.with_suffix(".served.gguf"), with_skewed_routers(tensors)
        super().__init__(llama_bin, path, metadata, tensors)

    def write_unless_current(self) -> None:
        if files_to_write([self], self.path.parent):
            self.write()


def model_metadata(architecture: str, settings: Metadata) -> Metadata:
    return {"general.architecture": architecture, "tokenizer.ggml.model": "no_vocab"} | {
        f"{architecture}.{key}": value for key, value in settings.items()
    }


def files_to_write(files: list[ModelFile], folder: Path) -> list[ModelFile]:
    """Those that are absent or out of date, each once. Fails if the folder has no room for them."""
    folder.mkdir(parents=True, exist_ok=True)
    missing = list({file.path: file for file in files if not file.is_current()}.values())
    needed, free = sum(file.size for file in missing), shutil.disk_usage(folder).free
    if needed > free:
        raise BenchError(f"the models need {needed / 1e9:.1f} GB, and {folder} has {free / 1e9:.1f} GB free")
    return missing
