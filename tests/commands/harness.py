"""Runs the built program as a user would, in folders that belong to one test."""

import functools
import json
import os
import signal
import subprocess
import tempfile
import time
import unittest
from pathlib import Path

import tiny_model

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("HEARTH_BUILD", ROOT / "build"))
PROGRAM = BUILD / "hearth"
PATIENCE_S = 120
# Sampling that wanders, but keeps to what a tiny model speaks.
VARIED = ("--temperature", 5, "--top-k", 8, "--seed", 1)

# Under nohup, or in a script's background, these are ignored, and children would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, signal.SIG_DFL)

SHARED = tempfile.TemporaryDirectory(prefix="hearth-models-")


@functools.cache
def model(name="tiny", **options):
    """A tiny model that all tests share, and must not change. See tiny_model.write."""
    return tiny_model.write(Path(SHARED.name) / name, **options)


class CommandTest(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory(prefix="hearth-test-")
        self.addCleanup(folder.cleanup)
        self.home = Path(folder.name)
        self.program = PROGRAM
        self.cache = self.home / ".cache/hearth"
        self.data = self.home / ".local/share/hearth"
        kept = ("PATH", "HEARTH_CPU", "ASAN_OPTIONS", "UBSAN_OPTIONS", "TSAN_OPTIONS")
        self.env = {name: os.environ[name] for name in kept if name in os.environ}
        self.env |= {"HOME": str(self.home), "LANG": "C.UTF-8", "TERM": "xterm"}
        self.env |= {"HF_HUB_OFFLINE": "1", "CUDA_VISIBLE_DEVICES": ""}

    def start(self, *words, **options):
        """The running program, with pipes for whatever `options` does not redirect."""
        streams = {"stdin": subprocess.DEVNULL, "stdout": -1, "stderr": -1} | options
        process = subprocess.Popen(
            [self.program, *map(str, words)], env=self.env, cwd=self.home, **streams
        )
        self.addCleanup(process.__exit__, None, None, None)
        self.addCleanup(process.kill)
        return process

    def finish(self, process, status=0, feed=None):
        """Checks the exit status, and returns what was printed: (output, errors)."""
        printed = [(b or b"").decode() for b in process.communicate(feed, timeout=PATIENCE_S)]
        self.assertEqual(process.returncode, status, printed)
        return printed

    def hearth(self, *words, status=0, feed=None):
        """Runs to the end, with the bytes or text `feed` on standard input."""
        options = {} if feed is None else {"stdin": subprocess.PIPE}
        feed = feed.encode() if isinstance(feed, str) else feed
        return self.finish(self.start(*words, **options), status, feed)

    def json(self, *words, **options):
        return json.loads(self.hearth(*words, "--json", **options)[0])

    def refusal(self, *words, status=1, **options):
        """The message of a run that must fail and print no result."""
        output, errors = self.hearth(*words, status=status, **options)
        self.assertEqual(output, "")
        return errors

    def ask(self, *words, tokens=8, using=None, **options):
        """A short greedy reply from the tiny model, as JSON."""
        usual = ["-m", using or model(), "--temperature", 0, "--max-tokens", tokens]
        return self.json("ask", *usual, *words, **options)

    def write(self, name, contents):
        path = self.home / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(contents.encode() if isinstance(contents, str) else contents)
        return path

    def configure(self, contents):
        return self.write(".config/hearth/hearth.conf", contents)

    def wait_until(self, condition):
        deadline = time.monotonic() + PATIENCE_S
        while not (result := condition()):
            self.assertLess(time.monotonic(), deadline, "waited too long")
            time.sleep(0.01)
        return result
