"""serving.py's scenarios on a tiny model, with the CPU backend standing in for Scoria."""

import io
import os
import tempfile
import unittest
from argparse import Namespace
from pathlib import Path
from unittest.mock import patch

import serving
from harness import BenchError
from harness.rig import CPU, Rig
from harness.shapes import MODELS, qwen35
from llama_version import built_for_v0_4_0

TINY = {"tiny": (4, lambda layers: qwen35(layers, 256, 2, 1, 16, 256, experts=4, used=2, vocabulary=128))}


class Scenarios(unittest.TestCase):
    def setUp(self):
        folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.enterContext(patch.dict(MODELS, TINY))
        self.rig = Rig(Path(os.environ["BENCH_BUILD"]), [CPU], folder, io.StringIO())
        self.options = Namespace(model="tiny", models=folder, layers=None, turns=1, streams=4, tokens=8)

    def lines_of(self, scenario):
        return list(scenario(self.rig, CPU, self.options))

    def test_each_conversation_has_its_figures(self):
        lines = self.lines_of(serving.conversation)
        self.assertEqual([line.split()[0] for line in lines], ["first", "second", "third"])
        self.assertRegex(lines[0], r"prompts [1-9]\d* tokens/s, decode [1-9]\d* tokens/s, slowest step \d")

    def test_each_count_of_streams_has_its_figure(self):
        lines = self.lines_of(serving.streams)
        self.assertEqual([line.split(":")[0] for line in lines], ["1 streams", "4 streams"])

    def test_the_served_model_drafts_with_its_own_layer(self):
        if built_for_v0_4_0():
            self.skipTest("llama.cpp v0.4.0 lacks the tokenizer of the served models")
        self.assertIn("equals plain decoding's, over 8 tokens", self.lines_of(serving.mtp)[2])

    def test_another_text_with_drafts_is_an_error(self):
        timings = {"predicted_per_second": 1, "draft_n": 3}
        answers = [{"timings": timings, "tokens": tokens} for tokens in ([1, 2], [1, 2], [1, 3])]
        with (
            patch("serving.complete", side_effect=answers),
            self.assertRaisesRegex(BenchError, "greedy text"),
        ):
            self.lines_of(serving.mtp)
