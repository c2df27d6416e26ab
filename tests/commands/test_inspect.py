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


class Texts(CommandTest):
    def setUp(self):
        super().setUp()
        self.prose = self.write("prose.txt", TEXT.read_text()[:900])
        self.digits = self.write("digits.txt", " ".join(str(n**3) for n in range(150)))

    def test_texts_are_measured_as_their_trace_shows_and_leave_nothing_behind(self):
        def cached():
            return {path: path.stat().st_mtime_ns for path in self.cache.rglob("q8/*")}

        self.hearth("prepare", model())
        before = cached()
        words = ["inspect", model(), "--text", self.prose, "--text", self.digits, "--chunks", 2]
        texts = self.json(*words, "--trace", "trace", "--export", "out")["texts"]
        self.assertEqual(cached(), before)
        levels = [layer["firing_level"] for layer in self.json("inspect", model())["layers"]]

        counts = []  # [text][neuron], in the last layer
        for line in map(json.loads, (self.home / "trace").read_text().splitlines()[1:]):
            if "file" in line:
                counts.append([0] * 128)
            elif line["position"] >= 4:
                self.assertGreaterEqual(min(line["layers"][1]["sizes"]), 0.999 * levels[1])
                for neuron in line["layers"][1]["fired"]:
                    counts[-1][neuron] += 1
        hot = []
        for text, firings in zip(texts, counts, strict=True):
            self.assertAlmostEqual(text["layers"][1]["firing"], sum(firings) / 128 / text["tokens"])
            hot.append(set())
            for neuron in sorted(range(128), key=lambda n, f=firings: -f[n]):
                if sum(firings[n] for n in hot[-1]) < 0.8 * sum(firings):
                    hot[-1].add(neuron)
            safe, fast = text["budgets"]
            self.assertTrue(0 < safe["kl"] < fast["kl"] and 1 > safe["computed"] > fast["computed"])
        overlap = len(hot[0] & hot[1]) / len(hot[0] | hot[1])
        self.assertAlmostEqual(texts[0]["layers"][1]["overlaps"][1], overlap)
        with open(self.home / "out/texts.csv", newline="") as file:
            self.assertAlmostEqual(float(list(csv.DictReader(file))[-1]["overlap_A"]), overlap, 5)

        output = self.hearth(*words)[0]
        self.assertRegex(output, rf"\nB +fast +{texts[1]['budgets'][1]['kl']:.4f} ")
        self.assertRegex(output, r"\n +\d+% \|.*[AB*]")

    def test_a_mixture_is_traced_by_its_experts(self):
        used = 2
        folder = model("mixture", experts=4, num_experts_per_tok=used)
        self.assertEqual(self.ask("Hi", using=folder)["expert_hit_rate"], 1)
        self.assertEqual(list(self.cache.rglob("*.profile")), [])
        result = self.json("inspect", folder, "--text", self.prose, "--trace", "trace")
        self.assertEqual(result["texts"][0]["budgets"], [])
        for layer in json.loads((self.home / "trace").read_text().splitlines()[-1])["layers"]:
            self.assertEqual(len(layer["experts"]), used)
            self.assertAlmostEqual(sum(layer["weights"]), 1, places=3)

    def test_a_text_that_is_missing_or_too_short(self):
        self.assertIn("absent", self.refusal("inspect", model(), "--text", "absent"))
        self.assertFalse(self.cache.exists())
        self.assertIn(
            "at least 16", self.refusal("inspect", model(), "--text", self.write("word", "Hi"))
        )
        self.assertIn("--text", self.refusal("inspect", model(), "--trace", "t", status=2))
