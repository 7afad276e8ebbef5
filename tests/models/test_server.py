"""llama-server on Scoria: the default model with four slots, and each feature on a small hybrid model."""

import base64
import io
import os
import re
import subprocess
import tempfile
import unittest
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
from harness import BenchError
from harness.rig import CPU, Rig, scoria_in
from harness.server import serve
from harness.synth import RandomFile
from small_models import adapter, hybrid_model, projector

BUILD = Path(os.environ["BENCH_BUILD"])
SCORIA = scoria_in(BUILD)
PROMPTS = ["The capital of France is", "One, two, three, four,", "def add(a, b):", "Water boils at"]
TOKENS = 8
# Two logits this close may swap when the arithmetic changes.
NEAR_TIE = 0.1


def complete(server, prompt, **options):
    defaults = {"n_predict": TOKENS, "temperature": 0, "n_probs": 2, "cache_prompt": False}
    return server.post(
        "/completion", prompt=prompt, return_tokens=True, ignore_eos=True, **defaults | options
    )


def tokens_before_a_tie(answer):
    tokens = []
    for step in answer["completion_probabilities"]:
        first, second = step["top_logprobs"]
        if first["logprob"] - second["logprob"] < NEAR_TIE:
            break
        tokens.append(step["id"])
    return tokens


class ServerTest(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.folder = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))

    def setUp(self):
        self.rig = Rig(BUILD, [SCORIA], self.folder, io.StringIO())

    def tearDown(self):
        self.assertNotIn("failed its self-test", self.log())

    def log(self):
        return self.rig.log.getvalue()

    def serve(self, contender, *arguments):
        common = ["-v", "-m", self.model, "-c", 1024, "-t", 1, "--no-warmup", "--slot-save-path", self.folder]
        return serve(self.rig, contender, "llama-server", [*common, *arguments])

    def assert_agree(self, answer, reference, least=0):
        expected = tokens_before_a_tie(reference)
        self.assertEqual(answer["tokens"][: len(expected)], expected)
        self.assertGreaterEqual(len(expected), least)
        return len(expected)


class DefaultModel(ServerTest):
    def setUp(self):
        super().setUp()
        script = Path(__file__).parents[2] / "scripts" / "default-model.sh"
        self.model = subprocess.check_output([script, BUILD / "host" / "src"], text=True).strip()

    def test_four_clients_get_the_text_of_one(self):
        with self.serve(SCORIA, "--parallel", 4) as server, ThreadPoolExecutor(len(PROMPTS)) as clients:
            alone = [complete(server, prompt) for prompt in PROMPTS]
            together = list(clients.map(lambda prompt: complete(server, prompt), PROMPTS))
        self.assertEqual(len({answer["id_slot"] for answer in together}), len(PROMPTS))
        self.assertGreaterEqual(sum(map(self.assert_agree, together, alone)), TOKENS)
        self.assertEqual(set(re.findall(r"splits = (\d+)", self.log())), {"2"})

    def test_a_saved_slot_is_reused_in_another(self):
        with self.serve(SCORIA, "--parallel", 2) as server:
            fresh = complete(server, PROMPTS[1], id_slot=0)
            server.post("/slots/0?action=save", filename="slot.bin")
            server.post("/slots/1?action=restore", filename="slot.bin")
            resumed = complete(server, PROMPTS[1], id_slot=1, cache_prompt=True)
        self.assertLess(resumed["timings"]["prompt_n"], fresh["timings"]["prompt_n"])
        self.assert_agree(resumed, fresh, 1)

    def test_a_model_beyond_the_memory_limit_is_fitted(self):
        limited = replace(SCORIA, settings={"SCORIA_MEMORY_LIMIT": "400"})
        with self.serve(limited, "--fit", "on", "--fit-target", 0, "-ub", 32) as server:
            fitted = complete(server, PROMPTS[1])
        on_device, layers = map(int, re.findall(r"offloaded (\d+)/(\d+) layers", self.log())[-1])
        self.assertTrue(0 < on_device < layers)
        with self.serve(CPU) as server:
            self.assert_agree(fitted, complete(server, PROMPTS[1]), 1)

        too_small = replace(SCORIA, settings={"SCORIA_MEMORY_LIMIT": "200"})
        with self.assertRaises(BenchError), self.serve(too_small, "--fit", "off", "-ngl", "all"):
            pass
        self.assertIn("SCORIA_MEMORY_LIMIT is 200 MiB", self.log())


class HybridModel(ServerTest):
    PROMPT = " ".join(PROMPTS)

    @classmethod
    def write(cls, name, metadata, tensors):
        file = RandomFile(BUILD / "host" / "bin", cls.folder / f"{name}.gguf", metadata, tensors)
        file.write()
        return file.path

    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        cls.model = cls.write("hybrid", *hybrid_model())

    def answer(self, contender, *arguments, **options):
        with self.serve(contender, *arguments) as server:
            return complete(server, self.PROMPT, **options)

    def assert_changes_nothing(self, *arguments, contender=SCORIA):
        answer = self.answer(contender, *arguments, n_probs=0)
        self.assert_agree(answer, self.answer(CPU), TOKENS // 2)
        return answer

    def two_devices(self):
        listing = subprocess.check_output([BUILD / "scoria", "devices"], text=True)
        index = re.findall(r"^(\d+):", listing[: listing.index("Scoria0")], re.MULTILINE)[-1]
        # Synchronisation validation crashes when one thread signals a semaphore while another submits.
        settings = {"SCORIA_DEVICES": f"{index},{index}", "VK_KHRONOS_VALIDATION_VALIDATE_SYNC": "false"}
        return replace(SCORIA, device="Scoria0,Scoria1", settings=settings)

    def test_rejected_drafts_roll_the_recurrent_state_back(self):
        timings = self.assert_changes_nothing("--spec-type", "draft-mtp")["timings"]
        self.assertLess(timings["draft_n_accepted"], timings["draft_n"])

    def test_the_device_samples(self):
        self.assert_changes_nothing("--backend-sampling")
        self.assertNotIn("is declined", self.log())

    def test_experts_in_host_memory_are_uploaded_for_a_prompt_alone(self):
        profiled = replace(SCORIA, settings={"SCORIA_PROFILE": "1"})
        self.assert_changes_nothing("--cpu-moe", contender=profiled)
        tokens = set(re.findall(r"MUL_MAT_ID f32 \S+, f32 \d+x\d+(?:x(\d+))?", self.log()))
        self.assertTrue(tokens and all(int(count or 1) > 32 for count in tokens), tokens)

    def test_experts_in_pinned_memory(self):
        self.assert_changes_nothing("--cpu-moe", "--load-mode", "none")
        self.assertRegex(self.log(), r"Scoria\w*_Host model buffer")

    def test_experts_are_not_uploaded_without_offloading(self):
        profiled = replace(SCORIA, settings={"SCORIA_PROFILE": "1"})
        self.assert_changes_nothing("--cpu-moe", "--no-op-offload", contender=profiled)
        self.assertRegex(self.log(), r"gemv +MUL_MAT f32")
        self.assertNotRegex(self.log(), "MUL_MAT_ID f32")

    def test_some_layers_stay_on_the_cpu(self):
        self.assert_changes_nothing("-ngl", 3)

    def test_tensors_split_over_two_devices(self):
        self.assert_changes_nothing("-sm", "tensor", contender=self.two_devices())

    def test_rows_are_not_split(self):
        with self.assertRaises(BenchError):
            self.answer(self.two_devices(), "-sm", "row")
        self.assertIn("does not support split buffers", self.log())

    def test_a_cached_prompt_is_continued(self):
        with self.serve(SCORIA) as server:
            fresh = complete(server, self.PROMPT + " and so on")
            complete(server, self.PROMPT, n_predict=1)
            continued = complete(server, self.PROMPT + " and so on", cache_prompt=True)
        self.assertLess(continued["timings"]["prompt_n"], fresh["timings"]["prompt_n"] // 2)
        self.assert_agree(continued, fresh, TOKENS // 2)

    def test_an_adapter_is_applied(self):
        lora = ["--lora", self.write("adapter", *adapter(hybrid_model()[1]))]
        reference = self.answer(CPU, *lora)
        self.assert_agree(self.answer(SCORIA, *lora), reference, TOKENS // 2)
        self.assertNotEqual(reference["tokens"], self.answer(CPU)["tokens"])

    def test_embeddings(self):
        # With a choice, rounding would send a token here and there to another expert.
        every_expert = ["--override-kv", "qwen35moe.expert_used_count=int:8"]

        def embed(contender):
            with self.serve(contender, "--embeddings", "--pooling", "mean", *every_expert) as server:
                return [item["embedding"] for item in server.post("/v1/embeddings", input=PROMPTS)["data"]]

        np.testing.assert_allclose(embed(SCORIA), embed(CPU), atol=2e-3)

    def test_an_image_is_projected(self):
        mmproj = self.write("projector", *projector())

        def describe(contender, seed):
            image = b"P6 32 32 255\n" + np.random.default_rng(seed).bytes(32 * 32 * 3)
            with self.serve(contender, "--mmproj", mmproj) as server:
                marker = server.request("GET", "/props")[1]["media_marker"]
                data = [base64.b64encode(image).decode()]
                return complete(server, {"prompt_string": marker, "multimodal_data": data})

        reference = describe(CPU, 1)
        self.assert_agree(describe(SCORIA, 1), reference, TOKENS // 2)
        self.assertRegex(self.log(), "CLIP using Scoria0")
        self.assertNotEqual(reference["tokens"], describe(CPU, 2)["tokens"])


if __name__ == "__main__":
    unittest.main()
