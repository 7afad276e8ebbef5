"""A model on two logical devices: its logits and slots, and that no graph is recorded or allocated again."""

import os
import re
import subprocess
import tempfile
import unittest
from dataclasses import replace
from pathlib import Path

from harness.shapes import common, ends, feed_forward, gain, projections
from harness.synth import RandomFile, model_metadata
from small_models import hybrid_model

BUILD = Path(os.environ["BENCH_BUILD"])


def narrow_llama(layers):
    width, heads, vocabulary = 256, 4, 256
    settings = common(layers, width, heads, heads, 64, 64, vocabulary) | {"feed_forward_length": width}
    tensors = ends(width, vocabulary)
    for block in (f"blk.{layer}" for layer in range(layers)):
        tensors += [gain(f"{block}.attn_norm", width), gain(f"{block}.ffn_norm", width)]
        tensors += projections(block, width, width, width, "q8_0")
        tensors += feed_forward(block, "", width, width, "q8_0", "q8_0")
    return model_metadata("llama", settings), [
        tensor if tensor.type == "f32" else replace(tensor, type="q8_0") for tensor in tensors
    ]


class TwoDevices(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        listing = subprocess.check_output(["scoria", "devices"], text=True)
        index = re.findall(r"^(\d+):", listing[: listing.index("Scoria0")], re.MULTILINE)[-1]
        self.environment = os.environ | {"SCORIA_DEVICES": f"{index},{index}"}
        # Synchronisation validation takes minutes over the thousands of submissions of tensor parallelism.
        self.environment.pop("VK_INSTANCE_LAYERS", None)

    def write(self, metadata, tensors):
        model = RandomFile(BUILD / "host" / "bin", self.folder / "model.gguf", metadata, tensors)
        model.write()
        return model.path

    def bench(self, model, arguments, **settings):
        command = [
            "llama-bench",
            "-m",
            model,
            "-dev",
            "Scoria0/Scoria1",
            "-fa",
            "on",
            "-r",
            "1",
            "--no-warmup",
        ]
        run = subprocess.run(
            command + arguments.split(),
            env=self.environment | settings,
            capture_output=True,
            errors="replace",
        )
        self.assertEqual(run.returncode, 0, run.stderr[-2000:])
        self.assertNotIn("failed its self-test", run.stderr)
        return run.stderr

    def test_tensor_parallel_decode_records_nothing_after_its_second_token(self):
        layers = 80
        model = self.write(*narrow_llama(layers))
        # The profile prints a table for each recording.
        logs = [
            self.bench(model, f"-sm tensor -b 1 -p 0 -n {tokens}", SCORIA_PROFILE="1") for tokens in (2, 5)
        ]
        early, late = (len(re.findall(r"graph of \d+ nodes", log)) for log in logs)
        self.assertGreaterEqual(early, 4 * layers)  # each device has two graphs for each layer
        self.assertEqual(late, early)

    def test_tensor_parallel_logits_and_slots(self):
        program = BUILD / "tests" / "models" / "models-tensor-parallel"
        subprocess.run(
            [program, self.write(*narrow_llama(32)), self.folder / "slot"], env=self.environment, check=True
        )

    def test_a_long_prompt_is_never_reallocated(self):
        # With this setting, ggml's scheduler aborts where it would reallocate. That stalls the pipeline.
        log = self.bench(self.write(*hybrid_model()), "-v -p 75 -n 0 -ub 16", GGML_SCHED_DEBUG_REALLOC="2")
        self.assertIn("pipeline parallelism enabled", log)


if __name__ == "__main__":
    unittest.main()
