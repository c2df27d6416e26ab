"""hearth inspect, on the trained ReLU model."""

import csv
import json

from harness import ROOT, CommandTest, model

TRAINED = ROOT / "tests/fixtures/trained-opt"
TEXT = ROOT / "engine/prepare/calibration/benchmark.txt"


class Inspect(CommandTest):
    def test_the_table_the_plot_and_the_export_agree(self):
        corpus = self.write('my "notes".txt', TEXT.read_bytes())
        self.hearth("prepare", TRAINED, "--corpus", corpus)
        result = self.json("inspect", TRAINED, "--export", "out/new")
        about = json.loads((self.home / "out/new/profile.json").read_text())
        self.assertEqual((about["model"], about["corpus"]), (str(TRAINED), str(corpus)))
        with open(self.home / "out/new/neurons.csv", newline="") as file:
            rows = list(csv.DictReader(file))
        lines = self.hearth("inspect", TRAINED)[0].splitlines()
        table = [line.split() for line in lines if line[:5].strip().isdigit()]

        self.assertEqual(len(table), 4)
        for index, (layer, shown) in enumerate(zip(result["layers"], table, strict=True)):
            counts = [int(row["firing_count"]) for row in rows if row["layer"] == str(index)]
            self.assertEqual(len(counts), about["neurons"])
            firing = sum(counts) / len(counts) / about["tokens"]
            self.assertAlmostEqual(layer["firing"], firing, places=6)
            self.assertEqual([shown[1], shown[3]], [f"{firing:.1%}", layer["selector"]])
            self.assertEqual("exact" in shown, layer["exact"])
            hot = round(layer["hot_share"] * len(counts))
            counts.sort(reverse=True)
            self.assertTrue(sum(counts[: hot - 1]) < 0.8 * sum(counts) <= sum(counts[:hot]))
        self.assertTrue(any(line.startswith(" 100% |") and line.endswith("█") for line in lines))

    def test_without_sparsity_nothing_is_fitted_and_nothing_is_claimed(self):
        layer = self.json("inspect", model(), "--sparsity", "off")["layers"][0]
        self.assertEqual([layer[key] for key in ("selector", "recall")], ["dense", None])
        self.assertEqual(list(self.cache.rglob("*levels")), [])
        self.env["LANG"] = "C"
        self.assertTrue(self.hearth("inspect", model(), "--sparsity", "off")[0].isascii())

    def test_a_bad_corpus_leaves_the_profile(self):
        before = self.json("inspect", model())
        cases = {"no text": b"", "too few": b"Hello.", "binary": bytes(range(256)) * 99}
        for reason, contents in (cases | {"repetitive": b"la " * 9000}).items():
            corpus = self.write("corpus", contents)
            self.assertIn(reason, self.refusal("prepare", model(), "--corpus", corpus))
        self.assertEqual(self.json("inspect", model()), before)

    def test_an_export_folder_that_cannot_be_made(self):
        folder = self.write("file", "") / "out"
        self.assertIn("file", self.refusal("inspect", model(), "--export", folder))
