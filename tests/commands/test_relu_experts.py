"""Skipping inside ReLU experts: when it happens, and what the commands say of it."""

import csv
import json

import tiny_model
from harness import BUILD, CommandTest, model

ROUTED_NEURONS = 2 * tiny_model.NEURONS
PREDICTING = ("--sparsity", "safe", "--selector", "predictor")


class ReluExperts(CommandTest):
    def setUp(self):
        super().setUp()
        self.model = model("relu-experts", experts=4, hidden_act="relu", layers=1)
        self.configure("weights = f16\ncontext = 64\nspeculate = off")

    def layer(self, *words):
        reply = self.ask("Hi", *words, using=self.model)
        return reply["layers"][0] | {"ids": reply["ids"], "found": reply["expert_hit_rate"]}

    def packs(self):
        return sorted(p.suffix for p in self.cache.rglob("*") if p.suffix in (".pack", ".records"))

    def test_auto_skips_their_zeros_from_the_only_pack(self):
        skipping = self.layer()
        self.assertEqual(self.packs(), [".records"])
        whole = self.layer("--sparsity", "off")
        self.assertEqual(self.packs(), [".pack", ".records"])
        self.assertEqual((whole["selector"], skipping["ids"]), ("router", whole["ids"]))
        self.assertEqual((skipping["found"], whole["found"]), (1, 1))
        self.assertAlmostEqual(skipping["firing"], 0.5, delta=0.1)  # of random gates
        self.assertLess(skipping["ffn_bytes"], 0.87 * whole["ffn_bytes"])

    def test_auto_keeps_the_smaller_form_where_ram_is_short(self):
        config = json.loads((self.model / "config.json").read_text())
        config |= {"intermediate_size": 65536, "num_hidden_layers": 4}  # 403 MB of experts
        shape = self.write("shape.json", json.dumps(config))
        roomy, short = (self.json("plan", "-m", shape, "--ram", ram) for ram in ("600M", "500M"))
        self.assertEqual([p["layers"][0]["selector"] for p in (roomy, short)], ["up", "router"])
        self.assertGreater(roomy["predicted_gain"], 1.2)  # a third of the weights is down
        machine = self.write("machine", "ram = 500M\nram-speed = 50")
        other = self.json("plan", "-m", shape, "--machine", machine)
        self.assertEqual(other["layers"][0]["selector"], "router")

    def test_a_predictor_is_audited_traced_and_exported(self):
        trace = self.home / "trace"
        layer = self.layer(*PREDICTING, "--trace", trace)
        self.assertEqual((layer["selector"], layer["exact"]), ("predictor", False))
        self.assertGreater(layer["recall"], 0.9)
        self.assertLess(layer["computed"], 0.9)
        chosen = [json.loads(line)["layers"][0] for line in trace.read_text().splitlines()[1:]]
        self.assertEqual({len({n // tiny_model.NEURONS for n in c}) for c in chosen}, {2})
        listed = sum(map(len, chosen)) / len(chosen) / ROUTED_NEURONS
        self.assertAlmostEqual(listed, layer["computed"], delta=0.02)

        seen = self.json("inspect", "-m", self.model, "--export", "out")
        rows = csv.DictReader((self.home / "out/neurons.csv").read_text().splitlines())
        fired = sum(float(row["firing_rate"]) for row in rows) / ROUTED_NEURONS
        self.assertAlmostEqual(fired, seen["layers"][0]["firing"], delta=1e-4)

    def test_a_gpu_computes_its_own_exactly_and_leaves_the_rest_to_the_predictor(self):
        alone = self.layer(*PREDICTING)
        self.program = BUILD / "emulator/hearth"
        del self.env["CUDA_VISIBLE_DEVICES"]
        self.env["LD_LIBRARY_PATH"] = str(BUILD / "emulator")
        words = [*PREDICTING, "--placement", "layers"]
        held = self.layer(*words)
        self.assertEqual((held["cpu_neurons"], held["recall"], held["found"]), (0, 1, 1))
        self.assertEqual(held["computed"], held["firing"])
        self.assertAlmostEqual(held["firing"], alone["firing"], delta=0.05)
