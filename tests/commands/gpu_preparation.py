"""Preparing a model on the emulated GPU, which is too slow for `make check`."""

import shutil

from harness import BUILD, ROOT, CommandTest, model

TEXT = (ROOT / "engine/prepare/calibration/benchmark.txt").read_text()[:8100]


class Preparation(CommandTest):
    def prepare(self, *words, **emulated):
        """Prepares afresh. Returns what `inspect` then says, the notices, and the launches."""
        self.program = BUILD / "emulator/hearth"
        self.env.pop("CUDA_VISIBLE_DEVICES", None)
        report = self.write("report", "0 0")
        usual = dict(self.env)
        self.env |= {"LD_LIBRARY_PATH": str(BUILD / "emulator"), "EMULATED_REPORT": str(report)}
        self.env |= {f"EMULATED_{name.upper()}": str(value) for name, value in emulated.items()}
        shutil.rmtree(self.cache / "models", ignore_errors=True)
        corpus = self.write("corpus", TEXT)
        self.stages, notices = self.hearth("prepare", model(), "--corpus", corpus, *words)
        self.env = usual
        return self.json("inspect", model()), notices, int(report.read_text().split()[1])

    def expect_alike(self, result, alone):
        self.assertAlmostEqual(result["ffn_share"], alone["ffn_share"], delta=0.01)
        for layer, expected in zip(result["layers"], alone["layers"], strict=True):
            for key in "firing", "computed", "recall":
                self.assertAlmostEqual(layer[key], expected[key], delta=0.01, msg=key)

    def test_the_gpu_prepares_as_the_cpu_does_and_the_cpu_takes_over(self):
        self.configure("weights = f16\nsparsity = safe")
        alone, _, launches = self.prepare("--gpu", "off")
        self.assertEqual(launches, 0)
        helped, notices, launches = self.prepare()
        self.assertGreater(launches, 200)
        self.assertNotIn("CPU alone", notices)
        self.expect_alike(helped, alone)

        rescued, notices, _ = self.prepare(failing_launch=200)  # no self-check this time
        self.assertIn("Preparing on the CPU alone", notices)
        self.expect_alike(rescued, alone)

    def test_behind_a_chat_it_leaves_the_margin_and_says_so(self):
        self.configure("weights = f16")
        for words, emulated in ((), {"vram": 200_000_000}), (("--vram", 0), {}):
            _, _, launches = self.prepare("--report", *words, **emulated)
            self.assertEqual(launches, 0)
            self.assertIn(" on the CPU\n", self.stages)
