"""Runs the program on changed copies of a tiny model, within 1 GiB of address space."""

import json
import shutil
import struct
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import harness

MIB = 1 << 20
# A child's peak memory starts from its parent's, so a fresh and small process is the parent.
LAUNCHER = """
import os, resource, sys
resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))
quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
child = os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=quiet)
_, status, used = os.wait4(child, 0)
print([os.waitstatus_to_exitcode(status), used.ru_utime + used.ru_stime, used.ru_maxrss * 1024])
"""
HELLO = json.dumps([{"role": "user", "content": "Hello"}])


class Run(NamedTuple):
    status: int
    cpu_s: float
    peak_bytes: int
    errors: str


def read_safetensors(path):
    """The header, and the bytes after it."""
    whole = path.read_bytes()
    end = 8 + struct.unpack_from("<Q", whole)[0]
    return json.loads(whole[8:end]), whole[end:]


def write_safetensors(path, header, body):
    text = json.dumps(header).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text + body)


class CappedTest(harness.CommandTest):
    def setUp(self):
        super().setUp()
        if b"__sanitizer" in self.program.read_bytes():
            self.skipTest("a sanitizer cannot start under a cap on memory")

    def copy_model(self):
        folder = Path(tempfile.mkdtemp(dir=self.home))
        return shutil.copytree(harness.model(), folder, dirs_exist_ok=True)

    def capped(self, *words, feed=HELLO):
        command = [sys.executable, "-S", "-c", LAUNCHER, self.program, *map(str, words)]
        done = subprocess.run(
            command, input=feed.encode(), env=self.env, capture_output=True, check=True
        )
        return Run(*json.loads(done.stdout), done.stderr.decode())

    def pack(self, model):
        return self.capped("prepare", model, "--sparsity", "off", "--threads", 2)

    def render(self, model, *words, feed=HELLO):
        return self.capped("tokenize", "--chat", "-m", model, *words, feed=feed)
