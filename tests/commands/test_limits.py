"""Inputs past their limits are refused, and those within them read, in 1 GB of address space."""

import json
import os
import resource
import subprocess

from harness import PROGRAM, model
from test_hub import NAME, HubTest

MIB = 2**20
CAP_BYTES = 2**30
SANITIZED = b"__asan_init" in PROGRAM.read_bytes()  # its shadow memory would not fit


class CappedTest(HubTest):
    def start(self, *words, **options):
        def cap():
            resource.setrlimit(resource.RLIMIT_AS, (CAP_BYTES, CAP_BYTES))

        return super().start(*words, preexec_fn=None if SANITIZED else cap, **options)

    def refusal_of_endless_input(self, *words):
        with subprocess.Popen(["yes"], stdout=subprocess.PIPE) as source:
            return self.finish(self.start(*words, stdin=source.stdout), status=1)[1]


class Limits(CappedTest):
    def test_piped_input(self):
        for words, limit in [
            (["ask", "-m", model()], 16 * MIB),
            (["tokenize", "-m", model()], 64 * MIB),
            (["chats", "import", "-"], 256 * MIB),
        ]:
            self.assertRegex(self.refusal_of_endless_input(*words), f"{limit} b|{limit // MIB} MiB")

    def test_a_corpus_and_a_machine_file(self):
        for command, option, limit in (
            ("prepare", "--corpus", 256 * MIB),
            ("plan", "--machine", 65536),
        ):
            refusal = self.refusal(command, model(), option, "/dev/zero")
            self.assertRegex(refusal, f"too large.*({limit} b|256 MiB|64 KiB)")

    def test_the_config_file(self):
        os.truncate(self.configure(""), 4 * CAP_BYTES)
        self.assertIn("too large", self.hearth("chats")[1])

    def test_the_size_of_an_import(self):
        path = self.write("huge.json", "[")
        os.truncate(path, 4 * CAP_BYTES)
        self.assertIn("512 MiB", self.refusal("chats", "import", path))

    def test_one_message_of_an_import(self):
        path = self.write("long.json", '[{"role": "user", "content": "')
        os.truncate(path, 129 * MIB)
        with path.open("a") as file:
            file.write('"}]')
        self.assertRegex(self.refusal("chats", "import", path), "message 1 is too large.*128 MiB")

    def test_the_nesting_and_the_values_of_an_import(self):
        for inside, words in ("[" * 10**6 + "]" * 10**6, "64 levels"), ("0," * 5 * 10**6, "values"):
            path = self.write("odd.json", f'[{{"content": [{inside}]}}]')
            self.assertIn(words, self.refusal("chats", "import", path))

    def test_a_list_of_files(self):
        entry = {"type": "file", "path": "a", "size": 1}
        self.hub.page = json.dumps([entry] * 60_000).encode()
        self.assertRegex(self.refusal(*self.pull_words()), f"{NAME} has too many files.*100000")
        self.assertEqual(len(self.hub.requests), 2)
        self.hub.page = b" " * (17 * MIB)
        self.assertIn("sent more than", self.refusal(*self.pull_words()))
        self.hub.page = b"[]"
        self.assertIn("100 pages", self.refusal(*self.pull_words()))

    def test_an_index_of_weights(self):
        index = self.files["model.safetensors.index.json"] = bytes(64 * MIB + 1)
        del self.files["model.safetensors"]
        self.assertIn(f"limit is {len(index) - 1} bytes", self.refusal(*self.pull_words()))
        self.assertEqual(self.hub.fetched(), set())

    def test_tries_and_redirects(self):
        self.hub.refusals = [(503, {})] * 6
        self.assertIn("HTTP 503", self.refusal(*self.pull_words()))
        self.assertEqual(len(self.hub.requests), 1 + 4)
        self.hub.refusals, self.hub.requests, self.hub.renamed[NAME] = [], [], NAME
        self.assertIn("redirects", self.refusal(*self.pull_words()))
        self.assertEqual(len(self.hub.requests), 1 + 10)
