"""A small DeepSeek-V4 with two sparse layers, deep enough in its context that the indexer must select."""

import io
import os
import tempfile
import unittest
from dataclasses import replace
from pathlib import Path
from statistics import median
from unittest import mock

from harness.models import DECODED_ROWS, PROMPT_ROWS, compute_logits, token_errors
from harness.rig import CPU, Rig, scoria_in
from harness.shapes import MODELS, DeepSeekSize, deepseek4
from harness.synth import ModelFile

# Sixteen heads fill a tile, so attention walks each token's picks.
SIZE = DeepSeekSize(
    width=256, vocabulary=256, heads=16, head=64, groups=2, rank=32, inner=32, indexer_heads=4
)
LAYERS = 5  # 2 and 4 are sparse
CONTEXT = 4096 + DECODED_ROWS  # 1,032 compressed cells, of which the indexer picks 512
TOLERANCE = 1e-4  # test-llama-archs' NMSE


def describe(size):
    """With f32 weights, because the CPU's rounding of activations to 8 bits would hide a wrong pick."""
    architecture, metadata, tensors = deepseek4(LAYERS, size)
    return architecture, metadata, [t if t.type == "i32" else replace(t, type="f32") for t in tensors]


def median_errors(logits, reference):
    """Over the prompt's tokens and the decoded ones. Any rounding sends a few tokens to another expert."""
    errors = token_errors(logits, reference)
    return median(errors[:PROMPT_ROWS]), median(errors[PROMPT_ROWS:])


class SparseDepth(unittest.TestCase):
    def setUp(self):
        build = Path(os.environ["BENCH_BUILD"])
        self.scoria = scoria_in(build)
        folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.rig = Rig(build, [self.scoria], folder, io.StringIO())

    def logits(self, contender, size):
        with mock.patch.dict(MODELS, small=(LAYERS, lambda _: describe(size))):
            model = ModelFile(self.rig.llama_bin, self.rig.scratch, "small")
        model.write()
        return compute_logits(self.rig, contender, model, CONTEXT, "f16")

    def test_scoria_picks_what_the_cpu_picks(self):
        reference = self.logits(CPU, SIZE)
        ours = median_errors(self.logits(self.scoria, SIZE), reference)
        unselective = median_errors(self.logits(CPU, replace(SIZE, picks=CONTEXT)), reference)
        print(f"NMSE of the prompt and of decode: {ours}; of the CPU with no selection: {unselective}")
        self.assertLess(max(ours), TOLERANCE)
        self.assertGreater(min(unselective), 10 * TOLERANCE)


if __name__ == "__main__":
    unittest.main()
