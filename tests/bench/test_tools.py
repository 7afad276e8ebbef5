"""The harness with the real programs, and the CPU backend standing in for both contenders."""

import io
import json
import os
import tempfile
import unittest
from contextlib import closing, redirect_stdout
from dataclasses import replace
from pathlib import Path

import numpy as np
from harness import BenchError
from harness.compare import GGML_VULKAN, summarise
from harness.models import ModelBench
from harness.ops import OpBench, Timer
from harness.report import Report
from harness.rig import CPU, Rig
from harness.synth import ModelFile, files_to_write
from harness.targets import SUITES, parse_targets
from harness.workloads import Workload
from llama_version import built_for_v0_4_0

SMALL_CASES = [
    "mul_mat:type=q4_K,m=16,k=256,n=3",
    "mul_mat_id:type=q8_0,m=8,k=32,experts=8,used=2,tokens=5,routing=skewed,projection=down",
    "gated_delta_net:heads=2,qk_heads=1,size=16,tokens=9,sequences=2,kda=1",
    "ssm_scan:heads=2,groups=1,size=16,state_size=16,tokens=9",
    "flash_attn_ext:size=32,heads=2,kv_heads=1,tokens=3,cells=32,type=q8_0",
    "acc:ne0=8",
    "dsv4_hc_pre:width=32,tokens=2",
    "dsv4_hc_post:width=32,tokens=2",
]


class Tools(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        contenders = [replace(CPU, name="scoria"), replace(CPU, name=GGML_VULKAN)]
        self.rig = Rig(Path(os.environ["BENCH_BUILD"]), contenders, self.folder, io.StringIO())

    def prepared_ops(self, cases):
        bench = OpBench(self.rig, cases, 20_000, checked=True)
        bench.run_once(CPU, cases)
        return bench

    def results_of(self, bench):
        comparisons = []
        list(bench.compare(comparisons))
        return [summarise(comparison)["contenders"]["scoria"] for comparison in comparisons]

    def test_a_repeated_graph_leaves_the_result_of_a_single_node(self):
        results = self.results_of(self.prepared_ops(SMALL_CASES))
        self.assertEqual([result["errors"] for result in results], [{"nmse": 0}] * len(SMALL_CASES))
        self.assertTrue(all(len(result["rounds"]) == 2 and result["ratio"] for result in results))

    def test_a_wrong_result_gets_no_ratio(self):
        bench = self.prepared_ops(["acc:ne0=8"])
        reference = bench.references["acc:ne0=8"]
        (np.fromfile(reference, np.float32) * np.float32(1.001)).tofile(reference)
        (result,) = self.results_of(bench)
        self.assertEqual((result["status"], result["ratio"]), ("wrong", None))

    def test_a_case_that_ends_the_timer_does_not_spoil_the_next(self):
        results = self.results_of(self.prepared_ops(["acc:ne1=1", "acc:ne0=8"]))
        self.assertEqual([result["status"] for result in results], ["failed", "ok"])

    def test_results_are_on_disk_before_the_run_ends(self):
        report = Report(self.folder / "results.json", {"scoria": "CPU", GGML_VULKAN: "CPU"})
        with closing(self.prepared_ops(SMALL_CASES[:2]).compare(report.comparisons)) as run:
            next(run)
            report.save()
        self.assertEqual(
            [result["name"] for result in json.loads(report.path.read_text())["results"]], SMALL_CASES[:1]
        )
        with redirect_stdout(io.StringIO()) as table:
            report.print_new()
        self.assertRegex(table.getvalue(), r"scoria +[\d,.]+ us .* [\d.]+x \(.*nmse 0.0e")

    def test_bytes_count_only_the_experts_in_use(self):
        with closing(Timer(self.rig, CPU)) as timer:
            reply = timer.ask("parse mul_mat_id:type=f32,m=10,k=100,experts=16,used=2,tokens=1")
        self.assertEqual((reply["bytes"], reply["flops"]), (4 * (2 * 1000 + 100 + 2 + 20), 2 * 2 * 1000))

    def test_all_suites_are_well_written(self):
        cases = parse_targets(list(SUITES)).cases
        if built_for_v0_4_0():  # llama.cpp v0.4.0 lacks the type
            cases = [case for case in cases if "f8_e4m3" not in case]
        with closing(Timer(self.rig, CPU)) as timer:
            self.assertTrue(all(timer.ask(f"parse {case}")["flops"] > 0 for case in cases))

    def test_bad_cases_name_their_fault(self):
        for case, cause in {
            "lama-8b": "no model, suite or op named lama-8b",
            "mul_mat:rows=4": "key rows is unknown",
            "mul_mat:m=4,m=8": "key m is unknown or repeated",
            "mul_mat:m=-1": "m=-1 is not a positive",
            "mul_mat:m": "expected OP:KEY=VALUE",
            "mul_mat:type=q9": "not a weight type",
            "mul_mat:k=100": "whole number of blocks",
            "mul_mat_id:routing=odd": "even or skewed",
        }.items():
            with self.subTest(case), self.assertRaisesRegex(BenchError, cause):
                OpBench(self.rig, [case], 0, checked=False).validate()

    def test_a_model_is_checked_and_timed(self):
        workloads = [Workload.parse("pp4"), Workload.parse("tg2")]
        bench = ModelBench(self.rig, self.folder, "llama-tiny", workloads, repetitions=2, checked=True)
        bench.whole.write()
        results = self.results_of(bench)
        self.assertEqual([list(map(len, result["rounds"])) for result in results], [[2, 2], [2, 2]])
        self.assertTrue(all(result["status"] == "ok" and result["ratio"] for result in results))
        self.assertAlmostEqual(bench.logits[CPU.name].std(), 1, delta=0.2)

        bench.logits["scoria"] = -bench.logits["scoria"]
        self.assertEqual(bench.check()["scoria"].status, "wrong")

        one_token_off = bench.logits[CPU.name].copy()
        one_token_off.reshape(64, -1)[62] *= 1.5
        bench.logits["scoria"] = one_token_off
        self.assertEqual(bench.check()["scoria"].status, "wrong")
        self.assertIn(
            f"scoria: llama-tiny, each token's distance:{' 0' * 62} 0.5 0\n", self.rig.log.getvalue()
        )

    def test_a_model_is_written_again_only_if_it_differs(self):
        file = ModelFile(self.rig.llama_bin, self.folder, "llama-tiny", layers=1)
        self.assertEqual(files_to_write([file, file], self.folder), [file])
        file.write()
        self.assertEqual(files_to_write([file], self.folder), [])
        os.truncate(file.path, file.size - 1)
        self.assertEqual(files_to_write([file], self.folder), [file])
