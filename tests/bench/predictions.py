"""Prints the tables of predictions in docs/planning.md, from the shapes beside this file."""

import json
import os
import subprocess
import tempfile
import time
from pathlib import Path

SHAPES = Path(__file__).parent / "shapes"
PROGRAM = Path(os.environ.get("HEARTH_BUILD", "build")) / "hearth"
MODELS = {
    "opt-13b": "OPT-13B",
    "opt-30b": "OPT-30B",
    "opt-66b": "OPT-66B",
    "opt-175b": "OPT-175B",
    "relu-falcon-40b": "ReluFalcon-40B",
    "relu-llama-70b": "ReluLLaMA-70B",
    "bamboo-7b": "Bamboo-7B",
    "llama-2-13b": "LLaMA 2 13B",
    "yi-34b": "Yi-34B",
}


def plan(shape, machine, *options):
    """None if it does not fit. Each plan is solved afresh."""
    with tempfile.TemporaryDirectory() as home:
        words = [PROGRAM, "plan", SHAPES / f"{shape}.json", "--machine", machine, *options]
        run = subprocess.run(
            [*words, "--json"], env={"HOME": home}, capture_output=True, check=False
        )
    return json.loads(run.stdout) if run.returncode == 0 else None


def cell(result):
    if not result:
        return "no fit"
    gain = f" ({result['predicted_gain']:.1f}×)" if result["predicted_gain"] else ""
    return f"{result['predicted_tokens_per_s']:.3g}{gain}{' †' if result['disk_bytes'] else ''}"


def main():
    columns = [(pc, weights) for pc in ("pc-high", "pc-low") for weights in ("f16", "q4")]
    print("| Shape |", " | ".join(f"`{pc}` {weights}" for pc, weights in columns), "|")
    print("|---" * (len(columns) + 1) + "|")
    for shape, name in MODELS.items():
        plans = [plan(shape, pc, "--weights", bits, "--context", "512") for pc, bits in columns]
        print(f"| {name} |", " | ".join(map(cell, plans)), "|")

    options = ["--weights", "f16", "--context", "512"]
    dense = plan("opt-30b", "a100", *options, "--sparsity", "off")["predicted_tokens_per_s"]
    share = plan("opt-30b", "pc-high", *options)["predicted_tokens_per_s"] / dense
    print(f"\nOPT-30B f16 on pc-high: {share:.0%} of dense on an A100")

    experts = plan("qwen3-30b-a3b", SHAPES / "12gb-card.ini")
    for method, speeds in experts["placements"].items():
        print(f"Qwen3-30B-A3B on a 12 GB card, {method}: {speeds['predicted_tokens_per_s']:.3g}")
    layers = experts["layers"]
    placed = sum(layer["gpu_neurons"] for layer in layers)
    share = placed / (placed + sum(layer["cpu_neurons"] for layer in layers))
    print(f"  with {share:.0%} of the experts on the GPU")

    for machine in ("pc-high", "pc-low", "a100"):
        start = time.monotonic()
        plan("opt-175b", machine)
        print(f"OPT-175B on {machine}: all eight plans in {time.monotonic() - start:.2f} s")


if __name__ == "__main__":
    main()
