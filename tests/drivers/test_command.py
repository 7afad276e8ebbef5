"""scoria kernels on this machine's own device: its lists, its output, its errors, and a faulty compiler."""

import re
import tempfile
import unittest
from pathlib import Path

from reports import BUILD, SCORIA, report, run, sparse_model

KERNELS = [SCORIA, "kernels"]
# The norm is the faulty compiler's victim, and other kernels come before and after it.
AROUND_NORM = ["kernels", "--type", "f32", "--match", "^(get_rows_f32|norm|sum_rows)$"]
FAULTY = [BUILD / "tests/drivers/scoria-bad-compiler", *AROUND_NORM, "--llama-cpp", BUILD / "host/bin"]


class Command(unittest.TestCase):
    def setUp(self):
        self.folder = self.enterContext(tempfile.TemporaryDirectory())

    def test_the_json_and_the_table_agree(self):
        kernels = report([SCORIA, *AROUND_NORM])["kernels"]
        self.assertEqual({kernel["shader"] for kernel in kernels}, {"get_rows_f32", "norm", "sum_rows"})
        table = run([SCORIA, *AROUND_NORM]).stdout
        for kernel in kernels:
            self.assertEqual((kernel["status"], kernel["default"]), ("ok", True))
            self.assertIn(kernel["subgroup_size"], (4, 8, 16, 32, 64, 128))
            self.assertIsInstance(kernel["spills"], int | None)
            self.assertRegex(
                table, "\nok +default +{threads} +{subgroup_size} .* {name} {shader} ".format(**kernel)
            )
        self.assertIn(f"\n{len(kernels)} kernels: {len(kernels)} ok, 0 failed, 0 crashed\n", table)

    def test_a_model_has_the_kernels_of_its_plans(self):
        model = sparse_model("llama-tiny", self.folder)
        kernels = report([*KERNELS, "--model", model, "--list"])["kernels"]
        defaults = [kernel for kernel in kernels if kernel["default"]]
        planned = set()
        for tokens in (4, 64, 512):
            plans = run([SCORIA, "plan", model, "--tokens", tokens]).stdout
            planned |= set(re.findall(r"^ *\d+ (\S+) \d+x\d+x\d+ ", plans, re.MULTILINE))
        self.assertIn("rope", planned)
        self.assertLessEqual(planned, {kernel["name"] for kernel in defaults})
        self.assertEqual({kernel["use"].split()[1] for kernel in defaults}, {"depth=0", "depth=4096"})
        self.assertEqual(
            report([*KERNELS, "--model", model, "--list", "--default-only"])["kernels"], defaults
        )

    def test_a_model_has_the_variants_that_are_timed(self):
        command = [*KERNELS, "--model", sparse_model("llama-tiny", self.folder), "--list", "--match", "^gemm"]
        kernels = report(command, SCORIA_TEST="autotune")["kernels"]
        self.assertEqual({kernel["default"] for kernel in kernels}, {True, False})

    def test_a_model_takes_the_type_of_its_cache(self):
        command = [*KERNELS, "--model", sparse_model("llama-tiny", self.folder), "--list"]
        for cache_type, is_quantised in ("f16", False), ("q8_0", True):
            shaders = {kernel["shader"] for kernel in report([*command, "--type", cache_type])["kernels"]}
            self.assertEqual("quantize" in shaders, is_quantised)

    def test_a_faulty_compiler_costs_only_its_victims(self):
        faults = [
            ("crashes", "crashed", "Segmentation fault", ["--jobs", 1]),
            ("crashes", "crashed", "Segmentation fault", ["--jobs", 3]),
            ("hangs", "crashed", "no answer in 10 s", ["--jobs", 8, "--timeout", 10]),
            ("refuses", "failed", "kernel norm: compiling failed", []),
        ]
        for fault, status, cause, options in faults:
            with self.subTest(fault):
                kernels = report([*FAULTY, *options], BAD_COMPILER=fault, XDG_CACHE_HOME=self.folder)[
                    "kernels"
                ]
                outcomes = {(kernel["shader"], kernel["status"]) for kernel in kernels}
                self.assertEqual(outcomes, {("get_rows_f32", "ok"), ("norm", status), ("sum_rows", "ok")})
                for kernel in kernels:
                    self.assertEqual(cause in kernel.get("cause", ""), kernel["shader"] == "norm")
        self.assertEqual(list(Path(self.folder).rglob("*.crashed")), [])

    def test_errors_name_their_cause(self):
        text = Path(self.folder) / "text.gguf"
        text.write_text("no model")
        errors = [
            (["--fast"], {}, 2, "no option '--fast'"),
            (["a.gguf", "b.gguf"], {}, 2, "takes one model, but also got 'b.gguf'"),
            (["absent.gguf"], {}, 1, "cannot load absent.gguf"),
            (["--model"], {}, 2, "--model needs a value"),
            (["--type", "f16,q9"], {}, 2, "'q9', which is no weight format"),
            (["--type", "q4_K", "--model", text], {}, 2, "'q4_K', which is no type of KV cache"),
            (["--match", "("], {}, 2, "--match is '('"),
            (["--jobs", 0], {}, 2, "--jobs is '0'"),
            (["--type", "q4_K", "--match", "nothing"], {}, 1, "kernels matches"),
            (["--model", text], {}, 1, f"cannot load {text}"),
            ([], {"SCORIA_TIER": "best"}, 1, "SCORIA_TIER"),
            ([], {"VK_DRIVER_FILES": "/nonexistent"}, 1, "no Vulkan driver"),
        ]
        for options, environment, status, cause in errors:
            with self.subTest(cause):
                result = run([*KERNELS, *options], **environment)
                self.assertEqual((result.returncode, result.stdout), (status, ""))
                self.assertIn(cause, result.stderr)


if __name__ == "__main__":
    unittest.main()
