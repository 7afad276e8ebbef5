"""Mesa's compilers take Scoria's kernels. The variables GPU and MESA choose the device and the driver."""

import os
import re
import tempfile
import unittest

from llama_version import built_for_v0_4_0
from reports import BUILD, SCORIA, report, sparse_model

# A part of each device's name, and whether it has cooperative matrices.
GPUS = {
    "navi31": ("NAVI31", True),
    "strix1": ("STRIX1", True),
    "gfx1201": ("GFX1201", True),
    "navi21": ("NAVI21", False),
    "vega20": ("VEGA20", False),
    "bmg": ("BMG", True),
    "lnl": ("LNL", True),
    "ptl": ("PTL", True),
    "dg2": ("DG2", True),
    "tgl": ("TGL", False),
}
MODELS = ("qwen35-35b-a3b", "deepseek4-flash-8l", "gpt-oss-20b", "llama-8b")
# Only the selector launches the first two, and the others are for lavapipe.
UNREACHED = {
    "evict",
    "probe_layout",
    "attention_direct_rolled",
    "attention_matrix_rolled",
    "attention_staged_rolled",
}


def kernels_on(gpu, *options):
    return report([BUILD / "tests/drivers/on_gpu.sh", gpu, SCORIA, "kernels", *options])


def describe(kernel):
    constants = " ".join(f"{id}={value}" for id, value in enumerate(kernel["constants"]) if value)
    outcome = kernel.get("cause") or f"{kernel['spills']} spills"
    return "{name} ({shader}, {threads} threads, {}) for {use}: {}".format(constants, outcome, **kernel)


class OnGpu(unittest.TestCase):
    def assert_none(self, kernels):
        self.assertFalse(len(kernels), "".join(f"\n{describe(kernel)}" for kernel in kernels))

    def compile(self, title, *options):
        """Returns the kernels, all of which have compiled."""
        gpu, mesa = os.environ["GPU"], os.environ["MESA"]
        found = kernels_on(gpu, *options)
        kernels = found["kernels"]
        spilling = sum(bool(kernel["spills"]) for kernel in kernels)
        print(f"{gpu}, {found['driver']}, {title}: {spilling} of {len(kernels)} kernels spill", flush=True)
        name, has_matrices = GPUS[gpu]
        self.assertIn(name, found["device"])
        self.assertIn(f"Mesa {mesa}.", found["driver"])
        if mesa == "26":
            self.assertEqual(found["tier"] == "coopmat", has_matrices)
        self.assertEqual(found["tile_layout"] == "assumed", has_matrices and "radv" in found["driver"])
        self.assert_none([kernel for kernel in kernels if kernel["status"] != "ok"])
        self.assert_none([kernel for kernel in kernels if kernel["spills"] is None])
        return kernels


class UsualFormats(OnGpu):
    def test_every_gemm_variant_compiles(self):
        """Floats, aligned blocks with offsets, and unaligned blocks with a codebook."""
        name, has_matrices = GPUS[os.environ["GPU"]]
        for weights in ("f16", "q4_K", "iq3_s"):
            kernels = self.compile(weights, "--type", weights, "--match", "^gemm")
            # Lower bounds on the tile shapes, so that none drops out of the test unnoticed.
            least = {"gemm_portable": 3, "gemm_staged": 3 * has_matrices}
            if name == "NAVI31":
                least["gemm_direct"] = 7 if weights == "f16" else 9
            for stem, count in least.items():
                shapes = {kernel["name"] for kernel in kernels if kernel["shader"].startswith(stem)}
                self.assertGreaterEqual(len(shapes), count, f"{stem} in {weights}")

    def test_the_delta_net_in_f32_is_offered_only_where_it_does_not_spill(self):
        kernels = self.compile("delta net", "--match", "^delta_(chunked_f32|prepare)")
        in_f32 = [kernel for kernel in kernels if kernel["shader"].endswith("_f32")]
        self.assertEqual(bool(in_f32), os.environ["GPU"] != "bmg")
        self.assert_none([kernel for kernel in in_f32 if kernel["spills"]])

    def test_no_kernel_for_images_or_training_spills(self):
        names = "implicit_.*|im2col|col2im|depthwise|transposed|pool.*|upscale|timestep_embedding"
        names += "|backward_rows|repeat_back|get_rows_back|count_equal|optimiser_step|quantize_narrow"
        kernels = self.compile("images and training", "--type", "f32", "--match", f"^({names})$")
        self.assertGreater(len(kernels), 40)
        self.assert_none([kernel for kernel in kernels if kernel["spills"]])


class EveryFormat(OnGpu):
    def test_every_kernel_compiles(self):
        self.compile("every type")


class Models(OnGpu):
    def test_no_default_kernel_spills(self):
        for name in MODELS:
            with self.subTest(name), tempfile.TemporaryDirectory() as folder:
                kernels = self.compile(name, "--model", sparse_model(name, folder), "--default-only")
                self.assertGreater(len(kernels), 20)
                self.assert_none([kernel for kernel in kernels if kernel["spills"]])

    def test_mamba_prompts_are_staged_only_where_that_does_not_spill(self):
        name = "nemotron-30b-21l"
        with tempfile.TemporaryDirectory() as folder:
            kernels = self.compile(name, "--model", sparse_model(name, folder), "--default-only")
        scans = [kernel for kernel in kernels if kernel["shader"] in ("recurrent", "ssm_chunks")]
        self.assertTrue(scans)
        self.assert_none([scan for scan in scans if scan["shader"] == "ssm_chunks" and scan["spills"]])


class Coverage(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        lists = [kernels_on(gpu, "--list") for gpu in ("navi31", "gfx1201", "vega20", "bmg", "dg2")]
        cls.kernels = [kernel for each in lists for kernel in each["kernels"]]
        cls.shaders = {kernel["shader"] for kernel in cls.kernels}
        cls.formats = {path.parent.name for path in BUILD.glob("shaders/*/chosen_format.glsl")}

    def test_the_built_in_graphs_reach_every_shader(self):
        built = set(re.findall(r"shader_(\w+)\W*;", (BUILD / "shaders/shaders.h").read_text()))
        suffix = re.compile(f"_({'|'.join(self.formats)})$")
        reached = self.shaders | {suffix.sub("", shader) for shader in self.shaders}
        self.assertGreater(len(built), 40)
        if built_for_v0_4_0():
            built.remove("top_k_mask")  # llama.cpp v0.4.0 lacks the op
        self.assertEqual(built - reached - UNREACHED, set())

    def test_they_have_every_weight_format(self):
        stems = ("get_rows", "gemv", "gemm_portable", "gemm_staged", "gemm_direct")
        formats = self.formats - {"f8_e4m3"}  # which llama.cpp v0.4.0 lacks
        self.assertGreater(len(formats), 20)
        self.assertEqual({f"{stem}_{each}" for stem in stems for each in formats} - self.shaders, set())


if __name__ == "__main__":
    unittest.main()
