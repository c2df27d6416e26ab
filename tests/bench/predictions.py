"""Prints the table of predictions in docs/planning.md, from the shapes beside this file."""

import json
import os
import subprocess
import tempfile
from pathlib import Path

SHAPES = Path(__file__).parent / "shapes"
PROGRAM = Path(os.environ.get("HEARTH_BUILD", "build")) / "hearth"
MACHINES = ("rtx4060", "rtx3060", "pc-high")
MODELS = {
    "opt-30b": "OPT-30B (ReLU)",
    "relu-llama-70b": "ReluLLaMA-70B",
    "yi-34b": "Yi-34B (SwiGLU)",
    "qwen3-30b-a3b": "Qwen3-30B-A3B (experts)",
}


def cell(shape, machine):
    """Each plan is solved afresh."""
    words = [PROGRAM, "plan", SHAPES / f"{shape}.json", "--machine", machine, "--context", "512"]
    with tempfile.TemporaryDirectory() as home:
        plan = json.loads(subprocess.check_output([*words, "--json"], env={"HOME": home}))
    disk = ", partly on disk" if plan["disk_bytes"] else ""
    return f"{plan['predicted_tokens_per_s']:.3g} ({plan['predicted_gain']:.1f}×){disk}"


if __name__ == "__main__":
    print("| Shape |", " | ".join(f"`{machine}`" for machine in MACHINES), "|")
    print("|---" * (len(MACHINES) + 1) + "|")
    for shape, name in MODELS.items():
        print(f"| {name} |", " | ".join(cell(shape, machine) for machine in MACHINES), "|")
