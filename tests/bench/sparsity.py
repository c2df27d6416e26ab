"""Measures what sparsity achieves on one model, and prints each figure beside its target.

A ReLU model is held to the targets for predictors, and any other to those for SmolLM2-1.7B.
Preparation is timed if it has still to be done: give XDG_CACHE_HOME an empty folder to see that.
"""

import argparse
import json
import statistics
import subprocess
import sys
import time
from pathlib import Path

CHATS = Path(__file__).with_name("chats.txt")
SMOOTH_TARGETS = {"safe": (0.02, 0.80, 1.05), "fast": (0.10, 0.66, 1.15)}  # KL, read, speed


class Bench:
    def __init__(self, options):
        self.options = options

    def run(self, *words):
        o = self.options
        usual = ["-m", o.model, "--weights", "q4", "--threads", o.threads, "--gpu", "off", "--json"]
        command = [str(word) for word in (o.hearth, *words, *usual)]
        print("+", *command, file=sys.stderr, flush=True)
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode:
            sys.exit(done.stderr[-2000:])
        return done

    def json(self, *words):
        return json.loads(self.run(*words).stdout)

    def preparation_seconds(self):
        start = time.monotonic()
        was_needed = "Preparing" in self.run("prepare", "--sparsity", "safe").stderr
        return time.monotonic() - start if was_needed else None

    def decode(self, levels):
        """For each level, the median speed of alternating runs, and what its FFNs read."""
        runs = {level: [] for level in levels}
        for _ in range(self.options.rounds):
            for level in levels:
                runs[level].append(self.json("bench", "--prompt", 0, "--sparsity", level))
        speeds = {key: statistics.median(r["tokens_per_s"] for r in runs[key]) for key in runs}
        return speeds, total(runs["off"][0], "ffn_bytes")

    def quality(self, text, level):
        chunks = ["--chunks", self.options.chunks]
        return self.json("eval", text, *chunks, "--against", "dense", "--sparsity", level)


def total(result, key):
    return sum(layer[key] for layer in result["layers"])


def row(name, value, at_most=None, at_least=None):
    target = "|"
    if at_most is not None:
        target = f"at most {at_most} | {'met' if value <= at_most else 'MISSED'}"
    if at_least is not None:
        target = f"at least {at_least} | {'met' if value >= at_least else 'MISSED'}"
    print(f"| {name} | {value:.{3 if value < 1000 else 6}g} | {target} |", flush=True)


def report_predictors(bench, texts, facts):
    speeds, _ = bench.decode(["off", "safe"])
    row("Dense decode, tokens/s", speeds["off"])
    row("Decode, times dense", speeds["safe"] / speeds["off"], at_least=1.9)
    row("Predictors, of the pack", total(facts, "predictor_bytes") / facts["pack_bytes"], 0.06)
    result = bench.quality(texts[0], "safe")
    row("Recall, worst layer", min(layer["recall"] for layer in result["layers"]), at_least=0.95)
    row("Computed, times firing", total(result, "computed") / total(result, "firing"), 2)
    row("KL", result["kl"], 0.02)


def report_gates(bench, texts):
    speeds, dense_bytes = bench.decode(["off", *SMOOTH_TARGETS])
    row("Dense decode, tokens/s", speeds["off"])
    for level, (kl, read, speed) in SMOOTH_TARGETS.items():
        row(f"{level}: decode, times dense", speeds[level] / speeds["off"], at_least=speed)
        for text in texts:
            result = bench.quality(text, level)
            row(f"{level}, {text.name}: KL", result["kl"], kl)
            row(f"{level}, {text.name}: 99th percentile", result["kl_p99"])
            row(f"{level}, {text.name}: FFN read", total(result, "ffn_bytes") / dense_bytes, read)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--text", type=Path, help="WikiText-2's test set")
    parser.add_argument("--hearth", type=Path, default=Path("build/hearth"))
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--chunks", type=int, default=8)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    bench = Bench(options)
    texts = [text for text in (options.text, CHATS) if text]

    seconds = bench.preparation_seconds()
    facts = bench.json("inspect", "--sparsity", "safe")
    relu = all(layer["firing_level"] == 0 for layer in facts["layers"])
    print(f"{options.model.name}, q4, {options.threads} threads\n")
    print("| Figure | Measured | Target | |\n|---|---|---|---|")
    if seconds:
        prompt = bench.json("bench", "--generate", 1, "--sparsity", "off")["prompt_tokens_per_s"]
        row("Preparation, seconds", seconds)
        row("Preparation, in prompt tokens", seconds * prompt, None if relu else 20000)
    if relu:
        report_predictors(bench, texts, facts)
    else:
        report_gates(bench, texts)


if __name__ == "__main__":
    main()
