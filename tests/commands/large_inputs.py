"""The largest inputs that are allowed fit in 1 GB. Time is only printed."""

import json
import os
import time

from harness import ROOT, model
from test_limits import MIB, CappedTest

PROSE = "On that day the river rose, and then it fell again. "


class Large(CappedTest):
    def measure(self, *words, status=0, **options):
        """Prints the seconds and the peak resident memory of a run, and returns what it printed."""
        start = time.monotonic()
        with self.write("printed", "").open("r+") as printed:
            process = self.start(*words, stdout=printed, stderr=printed, **options)
            _, ending, usage = os.wait4(process.pid, 0)
            print(f"{time.monotonic() - start:.1f} s, {usage.ru_maxrss // 1024} MiB;", end=" ")
            printed.seek(0)
            text = printed.read(4096)
        self.assertEqual(os.waitstatus_to_exitcode(ending), status, text)
        return text

    def write_list(self, before, item, after, size):
        count = (size - len(before) - len(after)) // (len(item) + 1)
        with self.write("import.json", before + item).open("a") as file:
            file.writelines("," + item for _ in range(count - 1))
            file.write(after)
        return count

    def test_an_export_of_a_tenth_of_the_limit_and_of_all_of_it(self):
        messages = [
            {"id": i + 1, "parent": i, "role": "user", "content": PROSE * 40} for i in range(20)
        ]
        chat = json.dumps({"messages": messages})
        for size in 512 * MIB // 10, 512 * MIB:
            count = self.write_list('{"format": "hearth-chats", "chats": [', chat, "]}", size)
            self.assertIn(f"in {count} chats", self.measure("chats", "import", "import.json"))
        self.assertIn('"chats": [', self.measure("chats", "export"))

    def test_one_chat_of_the_longest_messages(self):
        text = (PROSE * (64 * MIB // len(PROSE) + 1))[: 64 * MIB]
        count = self.write_list("[", json.dumps({"role": "user", "content": text}), "]", 512 * MIB)
        self.assertIn(f"Imported {count} messages", self.measure("chats", "import", "import.json"))

    def test_a_corpus(self):
        passage = (ROOT / "LICENSE").read_bytes()[: MIB // 32]
        for size in 256 * MIB // 10, 256 * MIB:
            corpus = self.write("corpus", passage * (size // len(passage)))
            self.measure("prepare", model(), "--corpus", corpus, "-t", 2)

    def test_piped_prompts(self):
        for size in 16 * MIB // 10, 16 * MIB:
            with self.write("prompt", PROSE * (size // len(PROSE))).open() as prompt:
                refusal = self.measure("ask", "-m", model(), "-t", 2, stdin=prompt, status=1)
            self.assertIn("but the context holds", refusal)

    def test_text_to_tokenize(self):
        for size in 64 * MIB // 10, 64 * MIB:
            with self.write("text", PROSE * (size // len(PROSE))).open() as text:
                printed = self.measure("tokenize", "-m", model(), "--json", stdin=text)
            self.assertRegex(printed, r'^\{"ids": \[\d+, ')
