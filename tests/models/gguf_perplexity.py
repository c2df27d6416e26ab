#!/usr/bin/env python3
"""Checks that each GGUF file gives llama-perplexity's figure for it, within 1%."""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

TOLERANCE = 0.01


def their_perplexity(args: argparse.Namespace, model: Path) -> float:
    command = [
        args.llama_perplexity,
        "-m",
        model,
        "-f",
        args.text,
        "-c",
        "512",
        "--chunks",
        args.chunks,
    ]
    output = subprocess.check_output(command, stderr=subprocess.STDOUT, text=True, errors="replace")
    return float(re.search(r"Final estimate: PPL = ([\d.]+)", output)[1])


def our_perplexity(args: argparse.Namespace, model: Path) -> float:
    command = [args.hearth, "eval", args.text, "-m", model, "--chunks", args.chunks, "--json"]
    command += ["--sparsity", "off", "--kv", "f16"]
    with tempfile.TemporaryDirectory() as home:
        folders = {f"XDG_{kind}_HOME": home for kind in ("CACHE", "CONFIG", "DATA")}
        return json.loads(subprocess.check_output(command, env=os.environ | folders))["perplexity"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("hearth", type=Path)
    parser.add_argument("llama_perplexity", type=Path)
    parser.add_argument("text", type=Path)
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--chunks", default="8")
    args = parser.parse_args()
    worst = 0.0
    for model in args.models:
        theirs, ours = their_perplexity(args, model), our_perplexity(args, model)
        print(f"{model.name}: llama.cpp {theirs:.4f}, Hearth {ours:.4f}, {ours / theirs - 1:+.2%}")
        worst = max(worst, abs(ours / theirs - 1))
    sys.exit(worst > TOLERANCE)


if __name__ == "__main__":
    main()
