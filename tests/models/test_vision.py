"""SmolVLM, a trained vision model, looks at pictures on Scoria as it does on the CPU."""

import base64
import io
import os
import subprocess
import tempfile
import unittest
from pathlib import Path

import numpy as np
from harness.rig import CPU, Program, Rig, scoria_in
from harness.server import serve

BUILD = Path(os.environ["BENCH_BUILD"])
SCORIA = scoria_in(BUILD)
SIDE = 512


def picture(colour):
    """A disc on white, as a PPM file."""
    y, x = np.mgrid[:SIDE, :SIDE] - SIDE // 2
    pixels = np.where((np.hypot(x, y) < SIDE // 3)[..., None], colour, 255)
    return f"P6 {SIDE} {SIDE} 255\n".encode() + pixels.astype(np.uint8).tobytes()


def fetch(part):
    script = Path(__file__).parents[2] / "scripts" / "model.sh"
    command = [script, (BUILD / "host" / "src").resolve(), "SmolVLM-256M-Instruct", part]
    return subprocess.check_output(command, text=True).strip()


class Vision(unittest.TestCase):
    def setUp(self):
        self.model, self.projector = fetch("f16"), fetch("mmproj")
        self.rig = Rig(BUILD, [], Path(self.enterContext(tempfile.TemporaryDirectory())), io.StringIO())

    def ask(self, contender, colour):
        url = f"data:image/x-portable-pixmap;base64,{base64.b64encode(picture(colour)).decode()}"
        content = [
            {"type": "image_url", "image_url": {"url": url}},
            {"type": "text", "text": "What is the color of the circle?"},
        ]
        arguments = ["-m", self.model, "--mmproj", self.projector, "-c", 2048, "-np", 1, "-v"]
        arguments += ["--no-mmproj-offload"] if contender == CPU else []
        with serve(self.rig, contender, "llama-server", arguments) as server:
            messages = [{"role": "user", "content": content}]
            answer = server.post("/v1/chat/completions", messages=messages, temperature=0, max_tokens=12)
        return answer["choices"][0]["message"]["content"]

    def embed(self, contender):
        image, embeddings = self.rig.scratch / "picture.ppm", self.rig.scratch / "embeddings"
        image.write_bytes(picture((220, 0, 0)))
        arguments = [self.model, self.projector, image, 0, embeddings]
        Program(self.rig, contender, self.rig.tool_command("encode", contender, *arguments)).finish()
        return np.fromfile(embeddings, np.float32)

    def test_the_server_gives_the_cpus_answer_with_no_node_on_the_cpu(self):
        answer = self.ask(SCORIA, (220, 0, 0))
        print(f"answer: {answer!r}")
        log = self.rig.log.getvalue()
        self.assertIn("CLIP using Scoria0", log)
        self.assertRegex(log, r"reserve_compute_meta: graph splits = 1,")
        self.assertNotRegex(log, "is declined|unsupported operators|failed its self-test|without a self-test")
        self.assertIn("red", answer.lower())
        self.assertEqual(answer, self.ask(CPU, (220, 0, 0)))
        self.assertIn("blue", self.ask(CPU, (0, 0, 220)).lower())

    def test_the_embeddings_are_the_cpus(self):
        actual, expected = self.embed(SCORIA), self.embed(CPU)
        distance = np.linalg.norm(actual - expected) / np.linalg.norm(expected)
        print(f"{expected.size} embeddings are {distance:.4f} from the CPU's")
        self.assertLess(distance, 0.01)


if __name__ == "__main__":
    unittest.main()
