"""A real, prepared model keeps within --ram, and replies as it does from RAM.

It needs SmolLM2-135M-Instruct under $HEARTH_TEST_MODELS.
"""

import os
import subprocess
import sys
from pathlib import Path

import harness

FOLDER = Path(os.environ.get("HEARTH_TEST_MODELS", "/nonexistent")) / "SmolLM2-135M-Instruct"


class RamBudget(harness.CommandTest):
    def test_the_disk_benchmark_finds_no_fault(self):
        if not FOLDER.exists():
            self.skipTest(f"{FOLDER.name} is not under $HEARTH_TEST_MODELS")
        script = harness.ROOT / "tests/bench/disk.py"
        words = [sys.executable, script, FOLDER, "--share", "0.95", "--tokens", "16"]
        env = self.env | {"HEARTH_BUILD": str(harness.BUILD)}
        self.assertEqual(subprocess.run(words, env=env, check=False).returncode, 0)
