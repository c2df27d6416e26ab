"""Runs the built program, with a cache of its own, beside an oracle."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

PROGRAM = Path(os.environ.get("HEARTH_BUILD", "build")) / "hearth"
MODELS = Path(os.environ.get("HEARTH_TEST_MODELS", "build/models"))
SMOLLM2 = MODELS / "SmolLM2-135M-Instruct"
HOME = tempfile.TemporaryDirectory(prefix="hearth-oracle-")


def hearth(*words, feed=""):
    """What the command prints with --json."""
    done = subprocess.run(
        [PROGRAM, *map(str, words), "--json"],
        input=feed.encode(),
        stdout=subprocess.PIPE,
        env={"HOME": HOME.name},
        check=True,
    )
    return json.loads(done.stdout)


def require(*paths):
    for path in paths:
        if not Path(path).exists():
            print(f"skipped: there is no {path}")
            sys.exit(0)
