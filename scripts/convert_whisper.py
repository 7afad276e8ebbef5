"""convert_whisper.py FOLDER OUT: writes a Whisper model from Hugging Face in whisper.cpp's format, as f16."""

import json
import re
import struct
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

MAGIC = 0x67676D6C
SIZES = [
    *("vocab_size", "max_source_positions", "d_model", "encoder_attention_heads", "encoder_layers"),
    *("max_target_positions", "d_model", "decoder_attention_heads", "decoder_layers", "num_mel_bins"),
]
# From the names of transformers to OpenAI's, in this order.
RENAMES = {
    r"^model\.": "",
    r"\.layers\.": ".blocks.",
    "self_attn_layer_norm": "attn_ln",
    "encoder_attn_layer_norm": "cross_attn_ln",
    "final_layer_norm": "mlp_ln",
    "self_attn": "attn",
    "encoder_attn": "cross_attn",
    "q_proj": "query",
    "k_proj": "key",
    "v_proj": "value",
    "out_proj": "out",
    "fc1": "mlp.0",
    "fc2": "mlp.2",
    r"^encoder\.layer_norm": "encoder.ln_post",
    r"^decoder\.layer_norm": "decoder.ln",
    r"embed_positions\.weight": "positional_embedding",
    "embed_tokens": "token_embedding",
}


def read_tensors(path: Path) -> Iterator[tuple[str, NDArray[np.float32]]]:
    data = path.read_bytes()
    start = 8 + int.from_bytes(data[:8], "little")
    for name, entry in json.loads(data[8:start]).items():
        if name.startswith("model."):
            first, end = entry["data_offsets"]
            yield name, np.frombuffer(data[start + first : start + end], np.float32).reshape(entry["shape"])


def token_bytes(vocabulary: dict[str, int]) -> list[bytes]:
    """GPT-2's tokens spell each byte that is not printable as a letter from U+0100 on."""
    printable = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
    others = [byte for byte in range(0x100) if byte not in printable]
    byte_of = {chr(byte): byte for byte in printable} | {
        chr(0x100 + i): byte for i, byte in enumerate(others)
    }
    return [
        bytes(byte_of[letter] for letter in token) for token in sorted(vocabulary, key=vocabulary.__getitem__)
    ]


def packed_tensor(name: str, values: NDArray[np.float32]) -> bytes:
    for pattern, replacement in RENAMES.items():
        name = re.sub(pattern, replacement, name)
    is_f16 = values.ndim > 1 and "positional" not in name
    shape = (*values.shape, 1) if re.search(r"conv\d\.bias", name) else values.shape
    header = struct.pack(f"<{3 + len(shape)}i", len(shape), len(name), is_f16, *reversed(shape))
    return header + name.encode() + values.astype(np.float16 if is_f16 else np.float32).tobytes()


def main(folder: Path, out: Path) -> None:
    config = json.loads((folder / "config.json").read_bytes())
    filters = np.array(
        json.loads((folder / "preprocessor_config.json").read_bytes())["mel_filters"], np.float32
    )
    tokens = token_bytes(json.loads((folder / "vocab.json").read_bytes()))
    with out.open("wb") as file:
        file.write(struct.pack("<14i", MAGIC, *(config[size] for size in SIZES), True, *filters.shape))
        file.write(filters.tobytes() + struct.pack("<i", len(tokens)))
        file.writelines(struct.pack("<i", len(token)) + token for token in tokens)
        file.writelines(packed_tensor(*tensor) for tensor in read_tensors(folder / "model.safetensors"))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
