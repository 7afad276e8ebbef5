"""Targets, launches, the order of runs, ratios, the gates and the chart."""

import json
import math
import tempfile
import unittest
from pathlib import Path
from xml.etree import ElementTree

import bars
import chart
import numpy as np
from harness import BenchError
from harness.charts import save_svg
from harness.compare import (
    GGML_VULKAN,
    Comparison,
    Measurement,
    abba,
    judge_logits,
    judge_op,
    nmse,
    speed_ratio,
    summarise,
)
from harness.models import excerpt_layers, logit_distances
from harness.targets import expand, parse_targets
from harness.workloads import Workload, plan_launches


def launches(names):
    planned = plan_launches([Workload.parse(name) for name in names.split()])
    return [" ".join(launch.arguments()) for launch in planned]


class Targets(unittest.TestCase):
    def test_braces_expand_as_in_a_shell(self):
        self.assertEqual(expand("a{x,y}b{1..2}"), ["axb1", "axb2", "ayb1", "ayb2"])

    def test_bad_targets_are_named(self):
        for word in ["acc:ne0={1,2", "acc:ne0={4..1}", "llama-8b:pp0", "llama-8b:tg8-q9", "acc\nrun", ""]:
            with self.subTest(word), self.assertRaises(BenchError):
                parse_targets([word])

    def test_a_models_workloads_are_merged(self):
        targets = parse_targets(["llama-8b", "acc", "llama-8b:pp{2,512},tg64-d9216-q8_0", "acc"])
        self.assertEqual(
            list(map(str, targets.models["llama-8b"])), ["pp512", "tg128", "pp2", "tg64-d9216-q8_0"]
        )
        self.assertEqual(targets.cases, ["acc"])

    def test_every_weight_type_has_an_expert_case(self):
        self.assertEqual(len(parse_targets(["expert-types"]).cases), 29)


class Launches(unittest.TestCase):
    def test_short_runs_share_a_larger_micro_batch(self):
        self.assertEqual(
            launches("pp512 tg128 pp9 pp4096-ub4096"),
            ["-p 512,512,512,9,512,4096 -n 128 -d 0 -ub 4096 -b 4096 -ctk f16 -ctv f16"],
        )

    def test_only_a_timed_prompt_follows_one_that_wakes_the_device(self):
        self.assertEqual(launches("pp9")[0].split()[:2], ["-p", "512,9"])
        self.assertEqual(plan_launches([Workload.parse("pp9")])[0].warm_up().arguments()[:2], ["-p", "9"])

    def test_a_long_run_keeps_its_micro_batch(self):
        self.assertEqual([line.split()[7] for line in launches("pp2048 pp2048-ub2048")], ["512", "2048"])

    def test_each_placement_has_its_own_launch(self):
        plain = "-p 0 -n 8 -d 0 -ub 512 -b 2048 -ctk f16 -ctv f16"
        self.assertEqual(launches("tg8 tg8-cpumoe tg8-rpc"), [plain, f"{plain} -ncmoe 1000", plain])

    def test_depths_share_a_launch_only_with_the_same_tests(self):
        self.assertEqual(
            launches("tg64-d1024-q8_0 tg64-d2048-q8_0 pp512-d4096-q8_0"),
            [
                "-p 0 -n 64 -d 1024,2048 -ub 512 -b 2048 -ctk q8_0 -ctv q8_0",
                "-p 512 -n 0 -d 4096 -ub 512 -b 2048 -ctk q8_0 -ctv q8_0",
            ],
        )


class Ratios(unittest.TestCase):
    def test_rounds_alternate(self):
        self.assertEqual("".join(abba("AB", 2)), "ABBA")
        self.assertEqual("".join(abba("ABC", 3)), "ABCCBAABC")

    def test_a_steady_drift_cancels(self):
        sides = {"A": Measurement(), "B": Measurement()}
        for turn, name in enumerate(abba("AB", 2)):
            sides[name].rounds.append([{"A": 1, "B": 3}[name] * 1.1**turn])
        ratio = speed_ratio(sides["A"], sides["B"])
        np.testing.assert_allclose([ratio["mean"], ratio["low"], ratio["high"]], [3, 3 / 1.1, 3 * 1.1])

    def test_one_slow_sample_changes_nothing(self):
        ratio = speed_ratio(Measurement(rounds=[[1, 50, 1]]), Measurement(rounds=[[2, 2, 2]]))
        self.assertAlmostEqual(ratio["mean"], 2)

    def test_a_round_that_only_one_side_finished_is_left_out(self):
        self.assertAlmostEqual(
            speed_ratio(Measurement(rounds=[[1]]), Measurement(rounds=[[2], [9]]))["high"], 2
        )

    def test_no_ratio_unless_both_sides_are_sound(self):
        sound = Measurement("ok", rounds=[[1]])
        for other in [
            Measurement("ok"),
            *(Measurement(bad, rounds=[[1]]) for bad in ("wrong", "declined", "failed")),
        ]:
            self.assertIsNone(speed_ratio(sound, other))
            self.assertIsNone(speed_ratio(other, sound))
        self.assertIsNone(speed_ratio(sound, None))


class Gates(unittest.TestCase):
    def test_nmse(self):
        reference = np.float32([3, 4])
        self.assertAlmostEqual(nmse(np.float32([3, 5]), reference), 1 / 25)
        for values in ([3, math.nan], [math.inf, 4], [3]):
            self.assertEqual(nmse(np.float32(values), reference), math.inf)

    def test_an_op_is_held_to_its_tolerance(self):
        for error, status in [(1e-7, "ok"), (1.1e-7, "wrong"), (math.inf, "wrong")]:
            measurement = Measurement()
            judge_op(measurement, error, 1e-7)
            self.assertEqual(measurement.status, status)

    def test_logits_may_be_twice_as_far_off_as_ggml_vulkans(self):
        ggml_vulkan = Measurement(errors={"prompt": 0.01, "decode": 0.02})
        for prompt, decode, against, status in [
            (0.02, 0.04, ggml_vulkan, "ok"),
            (0.021, 0.001, ggml_vulkan, "wrong"),
            (0.001, 0.041, ggml_vulkan, "wrong"),
            (0.5, 0.5, None, "unchecked"),
            (0.01, math.inf, None, "wrong"),
            (0.01, 0.01, Measurement(errors={"prompt": math.inf, "decode": 1}), "unchecked"),
        ]:
            measurement = Measurement(errors={"prompt": prompt, "decode": decode})
            judge_logits(measurement, against)
            self.assertEqual(measurement.status, status, (prompt, decode))

    def test_an_excerpt_reaches_the_first_layer_with_attention(self):
        self.assertEqual([excerpt_layers(name) for name in ("llama-8b", "nemotron-30b-21l")], [4, 6])

    def test_the_prompt_does_not_hide_a_wrong_decode(self):
        reference = np.ones(64 * 3, np.float32)
        logits = reference.copy()
        logits[32 * 3 :] = 1.5
        self.assertEqual(logit_distances(logits, reference), {"prompt": 0, "decode": 0.5})

    def test_the_json_stays_valid_with_results_that_are_not_finite(self):
        summary = summarise(Comparison("acc", {"scoria": Measurement("wrong", errors={"nmse": math.inf})}))
        self.assertIn('"nmse": null', json.dumps(summary, allow_nan=False))


class Chart(unittest.TestCase):
    def test_points_lie_on_log_axes_and_wrong_ones_are_left_out(self):
        results = [
            summarise(
                Comparison(
                    f"gated_delta_net:heads=4,tokens={tokens}",
                    {
                        "a<b": Measurement("ok", rounds=[[seconds]]),
                        GGML_VULKAN: Measurement("wrong", rounds=[[1]]),
                    },
                )
            )
            for tokens, seconds in [(16, 1e-4), (1, 1e-6), (4, 1e-5)]
        ]
        (axes,) = chart.draw(chart.collect_panels(results, "gated_delta_net")).axes
        (line,) = axes.lines
        np.testing.assert_allclose(line.get_xydata(), [[1, 1], [4, 10], [16, 100]])
        self.assertEqual((axes.get_xscale(), axes.get_yscale()), ("log", "log"))

    def test_a_file_repeats_and_keeps_names_as_text(self):
        with tempfile.TemporaryDirectory() as folder:
            paths = [Path(folder, name) for name in "ab"]
            for path in paths:
                save_svg(chart.draw({"heads=4": {"_a<b $x$": [(1, 1), (4, 10)]}}), path)
            first, second = (path.read_text() for path in paths)
        self.assertEqual(first, second)
        self.assertIn("_a<b $x$", [text.text for text in ElementTree.fromstring(first).findall(".//{*}text")])

    def test_bars_are_as_long_as_their_ratios(self):
        def result(name, status, seconds):
            ours, ggml_vulkan = Measurement(status, rounds=[[seconds]]), Measurement("ok", rounds=[[1]])
            return summarise(Comparison(name, {"scoria": ours, GGML_VULKAN: ggml_vulkan}, tokens=128))

        results = [result("a:tg128", "ok", 0.25), result("a:pp512", "ok", 0.5), result("b:tg128", "wrong", 1)]
        (axes,) = bars.draw(bars.collect_bars(results)).axes
        np.testing.assert_allclose([bar.get_width() for bar in axes.patches], [2, 4])
