"""llama-imatrix reads the sources of each matmul from an evaluation callback, and gets the CPU's values."""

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
HERE = Path(__file__).parent
SCORIA = scoria_in(BUILD)
# The CPU backend rounds activations to f16, and so do the matrix kernels.
TOLERANCE = 1e-4


def read_sums(file):
    """Each matrix's sums of squared activations, from llama-imatrix's dat format."""
    data = io.BytesIO(file.read_bytes())

    def read(type, count=1):
        return np.frombuffer(data.read(4 * count), type)

    sums = {}
    for _ in range(read(np.int32)[0]):
        name = data.read(read(np.int32)[0]).decode()
        _, count = read(np.int32, 2)
        sums[name] = read(np.float32, count).astype(np.float64)
    return sums


class ImportanceMatrix(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        folder = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        cls.rig = Rig(BUILD, [SCORIA], folder, io.StringIO())
        script = HERE.parents[1] / "scripts" / "default-model.sh"
        cls.model = subprocess.check_output([script, BUILD / "host" / "src"], text=True).strip()
        cls.expected = cls.collect(CPU, "--device", "none")

    @classmethod
    def collect(cls, contender, *arguments):
        file = cls.rig.scratch / "imatrix.dat"
        file.unlink(missing_ok=True)
        text = ["-f", HERE / "prose.txt", "-c", 32, "-b", 32, "--chunks", 1, "--no-ppl"]
        output = ["-o", file, "--output-format", "dat"]
        command = [cls.rig.llama_bin / "llama-imatrix", "-v", "-m", cls.model, *arguments, *text, *output]
        Program(cls.rig, contender, command).finish()
        return read_sums(file)

    def assert_matches_cpu(self, device, contender, *arguments):
        self.rig.log.truncate(0)
        sums = self.collect(contender, *arguments, "--device", device, "-ngl", "all")
        self.assertRegex(self.rig.log.getvalue(), r"offloaded (\d+)/\1 layers")
        self.assertEqual(sums.keys(), self.expected.keys())
        self.assertIn("blk.0.ffn_down.weight", sums)
        errors = {
            name: np.sum((sums[name] - cpu) ** 2) / np.sum(cpu**2) for name, cpu in self.expected.items()
        }
        print(f"{len(sums)} matrices, worst NMSE {max(errors.values()):.2g}")
        self.assertEqual([name for name, error in errors.items() if not error < TOLERANCE], [])

    def test_locally(self):
        self.assert_matches_cpu("Scoria0", SCORIA)

    def test_over_rpc(self):
        with serve(self.rig, SCORIA, "ggml-rpc-server", []) as server:
            self.assert_matches_cpu("RPC0", CPU, "--rpc", server.endpoint)

    def test_behind_the_meta_backend(self):
        self.assert_matches_cpu("Scoria0", SCORIA, "-sm", "tensor")


if __name__ == "__main__":
    unittest.main()
