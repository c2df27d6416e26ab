"""hearth plan, and running with less RAM than the model takes."""

import fcntl
import json
import os
import re
import sys
import termios

import harness

SHAPES = harness.ROOT / "tests/bench/shapes"
TRAINED = harness.ROOT / "tests/fixtures/trained-opt"


def waiting_bytes(pipe):
    return int.from_bytes(fcntl.ioctl(pipe, termios.FIONREAD, bytes(4)), sys.byteorder)


class Plan(harness.CommandTest):
    def plan(self, shape, *words, machine="pc-low"):
        return self.json("plan", SHAPES / f"{shape}.json", "--machine", machine, *words)

    def test_a_config_alone_is_planned_within_the_budget(self):
        plan = self.plan("llama-2-13b", "--vram", "5G", "--weights", "q8")
        self.assertTrue(4.97e9 < plan["vram_bytes"] <= 5e9, "within two slices")
        self.assertEqual(plan["vram_bytes"], sum(plan["bytes"]["vram"].values()))
        neurons = plan["bytes"]["vram"]["neurons"] + plan["bytes"]["ram"]["neurons"]
        # On the card, a short last slice takes the room of a whole one.
        self.assertTrue(1 <= neurons / (40 * 3 * 5120 * 13824 * 34 / 32) < 1.02)
        self.assertEqual(len(plan["layers"]), 40)
        for layer in plan["layers"]:
            self.assertEqual(layer["gpu_neurons"] + layer["cpu_neurons"], 13824)
        speeds = [entry["predicted_tokens_per_s"] for entry in plan["placements"].values()]
        self.assertEqual(plan["predicted_tokens_per_s"], max(speeds))

    def test_a_dense_model_on_the_cpu_is_predicted_from_its_bytes(self):
        plan = self.plan("llama-2-13b", "--vram", 0, "--weights", "f16", "--sparsity", "off")
        read = 2 * (40 * (4 * 5120 + 3 * 13824 + 2 * 256) + 32000) * 5120
        self.assertAlmostEqual(plan["predicted_tokens_per_s"], 0.85 * 38.4e9 / read, delta=0.001)

    def test_what_a_gpu_pins_counts_as_ram(self):
        words = ["llama-2-13b", "--weights", "q4", "--sparsity", "off", "--context", 512]
        helped, alone = self.plan(*words), self.plan(*words, "--vram", 0)
        pinned = helped["bytes"]["ram"]["scratch"] - alone["bytes"]["ram"]["scratch"]
        self.assertTrue(16e6 < pinned < 100e6, pinned)

    def test_guesses_are_labelled(self):
        output, _ = self.hearth("plan", SHAPES / "bamboo-7b.json", "--machine", "pc-high")
        self.assertIn("Assumed, not measured", output)
        self.assertIn("Predicted, not measured", output)
        self.assertLessEqual(max(map(len, output.splitlines())), 80)

    def test_experts_are_placed_whole_and_hot_ones_beat_whole_layers(self):
        plan = self.plan("qwen3-30b-a3b", machine=SHAPES / "12gb-card.ini")
        self.assertEqual({layer["gpu_neurons"] % 768 for layer in plan["layers"]}, {0})
        self.assertGreater(plan["predicted_gain"], 1.2)

    def test_the_verdict_comes_first_and_like_layers_share_a_row(self):
        words = ["plan", SHAPES / "llama-2-13b.json", "--machine"]
        lines = self.hearth(*words, "RTX 4090")[0].splitlines()
        self.assertEqual(lines[2], "It fits, whole on the GPU.")
        self.assertRegex(lines[3], r"^Predicted, not measured: [\d.]+ tokens/s")
        self.assertEqual(lines[4], "The context is 4096 tokens, all that the model has.")
        self.assertEqual([line.split()[0] for line in lines if "####" in line], ["0-39"])
        self.assertRegex(
            self.hearth(*words, "rtx4060")[0], r"\n\d\d% of its weights are on the GPU"
        )
        self.assertIn("stay on disk", self.hearth(*words, "rtx4060", "--vram", 0, "--ram", "6G")[0])
        self.assertIn("mean rtx3060?", self.refusal(*words, "rtx306", status=2))

    def test_a_model_that_fits_on_the_card_is_split_only_for_a_clear_gain(self):
        def share(vram_speed):
            card = f"like = pc-high\nvram-speed = {vram_speed}\n"
            return self.plan("llama-2-13b", machine=self.write("box", card))["gpu_share"]

        self.assertEqual(share(600), 1)  # the CPU could add a tenth to the FFNs' speed
        self.assertLess(share(120), 0.9)

    def test_the_longest_context_fits_and_a_longer_one_does_not(self):
        def plan(*words):
            return self.plan("llama-2-13b", "--vram", "9G", *words)

        longest = plan("--context", 512)["longest_context"]
        self.assertEqual(plan("--context", longest)["gpu_share"], 1)
        self.assertLess(plan("--context", longest + 64)["gpu_share"], 1)

    def test_the_default_context_is_as_long_as_a_tenth_of_the_memory_allows(self):
        kv_bytes = 48 * 4 * 128 * 2 * 34 / 32  # of one token
        for context in 8192, 16384, 32768:
            words = ["--vram", 0, "--ram", int(10.5 * context * kv_bytes + 0.5)]
            config = json.loads((SHAPES / "qwen3-30b-a3b.json").read_text()) | {"num_experts": 16}
            shape = self.write("fewer.json", json.dumps(config))
            plan = self.json("plan", shape, "--machine", "pc-low", *words)
            self.assertEqual(plan["context"], context)

    def test_batches_are_long_only_where_weights_are_streamed_to_the_card(self):
        plans = [self.plan("qwen3-30b-a3b", machine=card) for card in ("rtx3060", "rtx5090")]
        self.assertEqual([plan["batch"] for plan in plans], [2048, 512])

    def test_vram_with_no_card_plans_for_one(self):
        words = ["plan", SHAPES / "llama-2-13b.json", "--ram", "16G", "--vram", "6G"]
        self.assertTrue(5e9 < self.json(*words)["vram_bytes"] <= 6e9)
        self.assertIn("assumed, as for the slowest common card", self.hearth(*words)[0])

    def test_a_cached_plan_is_never_stale_and_may_be_damaged(self):
        small = self.plan("bamboo-7b", "--vram", "2G")
        large = self.plan("bamboo-7b", "--vram", "3G")
        self.assertTrue(small["vram_bytes"] <= 2e9 < large["vram_bytes"] <= 3e9)
        self.assertEqual(self.plan("bamboo-7b", "--vram", "2G"), small)
        files = list(self.cache.rglob("*.plan"))
        self.assertTrue(files)
        for path in files:
            path.write_bytes(path.read_bytes()[:40].ljust(path.stat().st_size, b"\x7f"))
        self.assertEqual(self.plan("bamboo-7b", "--vram", "2G"), small)

    def test_this_computer_is_measured_once(self):
        words = ["plan", harness.model(), "--sparsity", "off"]
        first = self.json(*words)
        path = next(self.cache.rglob("measurements.json"))
        known = json.loads(path.read_text())
        for figures in known.values():
            figures["bytes_per_s"] *= 2
        path.write_text(json.dumps(known))
        ratio = self.json(*words)["predicted_tokens_per_s"] / first["predicted_tokens_per_s"]
        self.assertAlmostEqual(ratio, 2, places=5)

    def test_the_least_ram_is_enough_though_it_would_afford_a_longer_context(self):
        words = ["plan", SHAPES / "yi-34b.json", "--machine", "pc-low", "--vram", 0, "--ram"]
        least = re.search(r"use --ram (\d+M)", self.refusal(*words, "1G"))[1]
        self.assertGreater(self.json(*words, least)["disk_bytes"], 0)

    def test_bad_machines_and_configs_are_refused(self):
        config = SHAPES / "opt-13b.json"
        self.assertIn("pc-high", self.refusal("plan", config, "--machine", "pc", status=2))
        box = self.write("box", "ram = 8G\nram-speed = fast\n")
        self.assertIn("line 2", self.refusal("plan", config, "--machine", box))
        self.assertIn("mamba", self.refusal("plan", self.write("c.json", '{"model_type":"mamba"}')))


class Disk(harness.CommandTest):
    def check_least_ram(self, *words, tokens):
        """Replies within the least RAM that a refusal names, and as with plenty. Returns that."""
        words = ["--weights", "f16", "--context", 64, "--raw", *words, "The cat"]
        message = self.refusal("ask", "-m", TRAINED, *words, "--ram", "1M")
        least = int(re.search(r"use --ram (\d+)M", message)[1])
        self.refusal("ask", "-m", TRAINED, *words, "--ram", f"{least - 1}M")
        tight = self.ask(*words, "--ram", f"{least}M", using=TRAINED, tokens=tokens)
        roomy = self.ask(*words, using=TRAINED, tokens=tokens)
        self.assertEqual(tight["ids"], roomy["ids"])
        self.assertTrue(any(layer["disk_neurons"] for layer in tight["layers"]))
        self.assertFalse(any(layer["disk_neurons"] for layer in roomy["layers"]))
        return tight

    def test_the_least_ram_gives_the_same_reply(self):
        self.check_least_ram("--sparsity", "off", tokens=24)

    def test_a_pack_that_cannot_be_read_ends_the_reply_and_keeps_the_chat(self):
        words = ["-m", harness.model(), "--sparsity", "off", "--temperature", 0]
        reading, writing = os.pipe()  # nearly full, so that the reply starts and then must wait
        filled = os.write(writing, bytes(fcntl.fcntl(writing, fcntl.F_GETPIPE_SZ) - 16))
        process = self.start("ask", *words, "--max-tokens", 200, "Remember me", stdout=writing)
        os.close(writing)
        with open(reading, "rb") as pipe:
            self.wait_until(lambda: waiting_bytes(pipe) > filled)
            os.truncate(next(self.cache.rglob("*.draft")), 4096)
            pipe.read()
        self.assertIn("can no longer be read", self.finish(process, status=1)[1])
        messages = self.json("chats", "show", 1)["messages"]
        self.assertEqual([m["role"] for m in messages[-2:]], ["user", "assistant"])
        self.assertEqual(messages[-2]["content"], "Remember me")
        self.ask("Is it rebuilt?", "--sparsity", "off")

    def test_a_gpu_and_the_disk_share_a_model(self):
        self.program = harness.BUILD / "emulator/hearth"
        del self.env["CUDA_VISIBLE_DEVICES"]
        self.env["LD_LIBRARY_PATH"] = str(harness.BUILD / "emulator")
        words = ["--sparsity", "off", "--placement", "tensors"]
        whole = self.json("plan", TRAINED, *words, "--weights", "f16", "--context", 64)
        vram = whole["vram_bytes"] - whole["bytes"]["vram"]["neurons"]
        reply = self.check_least_ram(*words, "--vram", vram, tokens=3)
        self.assertTrue(all(layer["gpu_attention"] for layer in reply["layers"]))
