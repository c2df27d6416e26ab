"""Inputs at their limits and past them, with the program's memory capped at 1 GB."""

import re
import unittest
from pathlib import Path

from terminal import BUILD, ScreenTest

MIB = 1 << 20

# Each costs a Markdown parser, or a layout, far more than its size.
SHAPES = {
    "missing cells": lambda n: "|a" * (n // 6) + "\n" + "|-" * (n // 6) + "\nb" * (n // 6),
    "a reused address": lambda n: "[a]: " + "x" * (n // 2) + "\n\n" + "[a] " * (n // 8),
    "nested lists": lambda n: "- " * (n // 4) + "a" + "\n" * (n // 2),
    "nested quotes": lambda n: "> " * (n // 4) + "a" + "\nb" * (n // 4),
    "nested emphasis": lambda n: "_" * (n // 2) + "." + "_" * (n // 2),
    "open brackets": lambda n: "![[]()" * (n // 6),
    "open tags": lambda n: "a <![CDATA[" * (n // 11),
    "rules": lambda n: "***\n" * (n // 4),
    "empty code": lambda n: "```\n" + "\n" * n + "```",
    "one word": lambda n: "x" * n,
    "marks": lambda n: "e" + "\u0301" * (n // 2),
}


def is_sanitized():
    return b"__asan_init" in (BUILD / "hearth-scripted").read_bytes()


@unittest.skipIf(is_sanitized(), "a sanitizer needs more address space than the cap")
class Limits(ScreenTest):
    def start(self, *words):
        t = self.t
        program = t.command("-m", "tiny", *words)
        t.open(f"ulimit -v 1048576; {program}; echo exit $?; exec cat", (160, 48))
        t.see("tiny q4")
        t.pid = int((t.home / "pid").read_text())

    def peak_bytes(self):
        status = Path(f"/proc/{self.t.pid}/status").read_text()
        return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) * 1024

    def test_markdown_of_any_shape_is_shown(self):
        for name, shape in SHAPES.items():
            with self.subTest(name):
                self.t.add_chat("Go", shape(500_000) + "\n\nthe end")
                self.start("-c")
                self.t.see("the end")
                self.assertLess(self.peak_bytes(), 300 * MIB)

    def test_the_longest_message_that_can_be_stored_opens(self):
        self.t.add_chat("Go", "words\n" * (60 * MIB // 6))
        self.start("-c")
        self.t.see("too long to show")

    def test_pastes_stop_at_the_limit_of_a_draft(self):
        t = self.t
        self.start()
        t.paste("word " * (3 * MIB // 5) + "first")
        t.see("first")
        t.paste("word " * (2 * MIB // 5) + "second")
        t.see("would take the draft over 4 MiB", "first")
        t.paste("word " * (8 * MIB))
        t.see("That paste is over 4 MiB", "first")
        self.assertLess(self.peak_bytes(), 100 * MIB)

    def test_attachments_stop_at_their_limit(self):
        t = self.t
        for name in "abcde":
            t.write(name, "word " * (4 * MIB // 5 - 20))
        self.start()
        t.type("/file a b c d\r/file e\r")
        t.see("16 MiB to a message", "attached: a, b, c, d")
        t.enter("\025Read these")
        t.see("back in the draft", "attached: a, b, c, d")
        t.see_draft("Read these")

    def test_a_title_and_a_search_stop_at_their_limit(self):
        t = self.t
        t.add_chat("Question", "Answer")
        self.start("-c")
        for command, what in [("rename", "A title"), ("search", "A search")]:
            t.press("C-u")
            t.paste(f"/{command} " + "x" * 1025)
            t.press("Enter")
            t.see(f"{what} can have up to 1024 bytes")
