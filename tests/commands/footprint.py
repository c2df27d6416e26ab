"""What a prepared real model costs to open: time and resident memory.

It needs SmolLM2-135M-Instruct under $HEARTH_TEST_MODELS; $FOOTPRINT_MODEL names another there.
Memory must stay within its bound. Time is only printed, since the machine may be busy.
"""

import json
import os
import statistics
import time
from pathlib import Path

import harness

ALLOWANCE_BYTES = 100_000_000
NAME = os.environ.get("FOOTPRINT_MODEL", "SmolLM2-135M-Instruct")
FOLDER = Path(os.environ.get("HEARTH_TEST_MODELS", "/nonexistent")) / NAME


class Footprint(harness.CommandTest):
    def measure(self, *words):
        """The JSON that a run prints, its seconds, and its peak resident bytes."""
        start = time.monotonic()
        process = self.start(*words, "--json", stderr=None)
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
        self.assertEqual(status, 0)
        return json.loads(output), time.monotonic() - start, usage.ru_maxrss * 1024

    def test_opening_and_replying(self):
        if not FOLDER.exists():
            self.skipTest(f"{NAME} is not under $HEARTH_TEST_MODELS")
        source = sum(path.stat().st_size for path in FOLDER.glob("*.safetensors"))
        prepared, seconds, peak = self.measure("prepare", FOLDER)
        print(f"\nprepare: {seconds:.1f} s, peak {peak / 1e6:.0f} MB; source {source / 1e6:.0f} MB")

        shortest = ["ask", "-m", FOLDER, "--no-save", "--raw", "-n", 1, "Hi"]
        seconds = statistics.median(self.measure(*shortest)[1] for _ in range(5))
        print(f"start to exit, with one token read and one made: {seconds:.2f} s (median of 5)")

        question = "Go on counting: " + ", ".join(map(str, range(250)))
        reply, _, peak = self.measure("ask", "-m", FOLDER, "--kv", "f16", "-n", 64, question)
        config = json.loads((FOLDER / "config.json").read_text())
        head_dim = config["hidden_size"] // config["num_attention_heads"]
        tokens = reply["prompt_tokens"] + len(reply["ids"])
        kv = tokens * config["num_hidden_layers"] * config["num_key_value_heads"] * head_dim * 4
        pack = prepared["pack_bytes"]
        print(
            f"{tokens} tokens: peak {peak / 1e6:.0f} MB = pack {pack / 1e6:.0f} MB"
            f" + KV {kv / 1e6:.0f} MB + {(peak - pack - kv) / 1e6:.0f} MB"
        )
        self.assertLessEqual(peak, pack + kv + ALLOWANCE_BYTES)
