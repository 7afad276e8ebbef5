"""llama.cpp's programs on a device that is lost at each Vulkan call in turn, or at every STRIDE-th."""

import http.client
import io
import itertools
import os
import shutil
import tempfile
import unittest
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from harness import BenchError
from harness.rig import Program, Rig, scoria_in
from harness.server import serve
from harness.synth import RandomFile
from small_models import hybrid_model

BUILD = Path(os.environ["BENCH_BUILD"])
STRIDE = int(os.environ["STRIDE"])
PROMPT = "abcdefg"
LOST = "the device was lost"


def completion(server, **options):
    status, answer = server.request(
        "POST",
        "/completion",
        {"prompt": PROMPT, "n_predict": 2, "temperature": 0, "n_probs": 3, "ignore_eos": True, "id_slot": 0}
        | {"cache_prompt": False}
        | options,
    )
    return answer["completion_probabilities"] if status == http.client.OK else None


def embedding(server):
    status, answer = server.request("POST", "/v1/embeddings", {"input": PROMPT})
    return answer["data"] if status == http.client.OK else None


def slot_action(server, action, name):
    return server.request("POST", f"/slots/0?action={action}", {"filename": name})[0] == http.client.OK


def unless_stopped(request, *arguments):
    with suppress(ConnectionError, http.client.HTTPException):
        return request(*arguments)
    return None


class LostDevice(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.trigger = self.folder / "lose-at"
        self.scoria = replace(
            scoria_in(BUILD),
            plugin=BUILD / "tests" / "faults" / "liblosing-plugin.so",
            settings={"LOSE_DEVICE_AT": str(self.trigger), "GGML_NO_BACKTRACE": "1"},
        )
        model = RandomFile(BUILD / "host" / "bin", self.folder / "hybrid.gguf", *hybrid_model())
        model.write()
        self.common = ["-m", model.path, "-c", 256, "-t", 1, "--no-warmup", "--fit", "off"]
        self.rig = Rig(BUILD, [self.scoria], self.folder, io.StringIO())

    @contextmanager
    def losing_at(self, call):
        """From the next graph on."""
        self.trigger.write_text(str(call))
        yield
        self.trigger.unlink()

    def serve(self, *arguments):
        arguments = [*self.common, "--parallel", 1, "--slot-save-path", self.folder, *arguments]
        return serve(self.rig, self.scoria, "llama-server", arguments)

    def losses(self, least):
        """The calls' numbers, until a run ends before its device is lost."""
        for call in itertools.count(1, STRIDE):
            self.rig = replace(self.rig, log=io.StringIO())
            yield call
            if LOST not in self.rig.log.getvalue():
                break
        self.assertGreater(call, least)
        print(f"{self.id()}: lost at calls up to {call - STRIDE}")

    def test_a_completion_and_its_saved_slot_are_right_or_absent(self):
        with self.serve() as server:
            expected = completion(server)
            self.assertTrue(expected and slot_action(server, "save", "good.bin"))
        good = (self.folder / "good.bin").read_bytes()

        cut_short = []
        for call in self.losses(least=20):
            file = Path(shutil.copy(self.folder / "good.bin", self.folder / f"{call}.bin"))
            with self.serve() as server, self.losing_at(call):
                answer = unless_stopped(completion, server)
                self.assertIn(answer, (expected, None))
                is_saved = unless_stopped(slot_action, server, "save", file.name)
                # Only a loss during the save itself may cost the file.
                if file.read_bytes() != good:
                    self.assertTrue(answer and not is_saved)
                    cut_short.append(file.name)
                if not (answer and is_saved):
                    self.assertIsNone(unless_stopped(server.request, "GET", "/health"))

        # llama.cpp refuses a short file with an error, or with an assertion of its own.
        for name in cut_short:
            with self.serve() as server:
                self.assertFalse(unless_stopped(slot_action, server, "restore", name))

    def test_an_embedding_is_right_or_absent(self):
        options = ["--embeddings", "--pooling", "mean"]
        with self.serve(*options) as server:
            expected = embedding(server)
        self.assertTrue(expected)
        for call in self.losses(least=2):
            with self.serve(*options) as server, self.losing_at(call):
                self.assertIn(unless_stopped(embedding, server), (expected, None))

    def complete_with_cache(self, file):
        """The text, or None if the program fails."""
        arguments = ["-p", PROMPT, "-n", 2, "--temp", 0, "--ignore-eos", "-no-cnv", "--prompt-cache", file]
        command = [self.rig.llama_bin / "llama-completion", "--device", "Scoria0", *self.common, *arguments]
        with suppress(BenchError), Program(self.rig, self.scoria, command) as program:
            text = program.read_line()
            program.finish()
            return text
        return None

    def test_a_prompt_cache_is_right_or_refused(self):
        expected = self.complete_with_cache(self.folder / "good.cache")
        self.assertTrue(expected)
        good = (self.folder / "good.cache").read_bytes()
        files = []
        for call in self.losses(least=20):
            files.append(self.folder / f"{call}.cache")
            with self.losing_at(call):
                self.assertIn(self.complete_with_cache(files[-1]), (expected, None))
        for file in files:
            if file.exists() and file.read_bytes() != good:
                self.assertIn(self.complete_with_cache(file), (expected, None))


if __name__ == "__main__":
    unittest.main()
