#!/usr/bin/env python3
"""Checks that llama.cpp accepts as many guesses of the tiny trained model's multi-token layer as
are stored beside it. check-import holds Hearth to the same count."""

import argparse
import json
import re
import subprocess
import sys
from pathlib import Path

FOLDER = Path(__file__).parent.parent / "fixtures" / "multi-token"
DEPTH, REPLY, TOLERANCE = 3, 40, 0.05  # it alone adds a pair of zeros before the first token


def accepted(program: Path, prompt: str) -> int:
    command = [program, "-m", FOLDER / "trained.gguf", "-p", prompt, "-n", str(REPLY)]
    command += ["--temp", "0", "-c", "256", "-t", "1", "--spec-type", "draft-mtp"]
    command += ["--spec-draft-n-max", str(DEPTH), "--spec-draft-p-min", "0"]
    for _ in range(10):  # it may exit before its log is written
        log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
        if found := re.search(r"n_accept += (\d+)", log):
            return int(found[1])
    sys.exit(f"{program} printed no n_accept")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("speculative_simple", type=Path)
    program = parser.parse_args().speculative_simple
    replies = json.loads((FOLDER / "answers.json").read_text())["replies"]
    ours = sum(reply["accepted"] for reply in replies)
    theirs = sum(accepted(program, reply["text"]) for reply in replies)
    print(f"guesses accepted: {ours} stored, {theirs} in llama.cpp")
    sys.exit(not abs(theirs / ours - 1) <= TOLERANCE)


if __name__ == "__main__":
    main()
