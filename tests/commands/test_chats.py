"""`hearth chats`, and the files that every later release must still open."""

import json
import os
import pty
import shutil
import sqlite3
from contextlib import closing

from harness import ROOT, CommandTest, model

RELEASED = ROOT / "tests/fixtures/chats"


def conversation(*texts):
    roles = ("user", "assistant")
    return json.dumps([{"role": roles[i % 2], "content": text} for i, text in enumerate(texts)])


class Chats(CommandTest):
    def add(self, *texts):
        return self.json("chats", "import", "-", feed=conversation(*texts))["chat_id"]

    def titles(self, *words):
        return [(chat["id"], chat["title"]) for chat in self.json("chats", *words)["chats"]]

    def test_import_list_search_show_and_remove(self):
        self.assertEqual((self.add("Is C++ hard?", "It takes time."), self.add("Hello")), (1, 2))
        self.assertEqual(self.titles("list"), [(2, "Hello"), (1, "Is C++ hard?")])
        self.assertEqual(self.titles("search", "h", "--limit", 1), [(2, "Hello")])
        self.assertEqual(self.titles("search", "TIME", "tak"), [(1, "Is C++ hard?")])
        self.assertIn("It takes time.", self.hearth("chats", "search", "takes")[0])
        messages = self.json("chats", "show", 1)["messages"]
        self.assertEqual([m["role"] for m in messages], ["user", "assistant"])
        self.assertIn("assistant:\nIt takes time.\n", self.hearth("chats", "show", "is", "c++")[0])
        self.assertIn("the ids of chats", self.refusal("chats", "rm", "Hello", status=2))
        self.hearth("chats", "rm", 1)
        self.assertEqual(self.titles(), [(2, "Hello")])
        self.assertIn("no chat", self.refusal("chats", "show", 1))
        self.assertIn("'search'", self.refusal("chats", "serch", "x", status=2))

    def test_rm_takes_several_and_one_wrong_id_removes_none(self):
        for text in "abc":
            self.add(text)
        self.assertIn('no chat "9"', self.refusal("chats", "rm", 1, 9))
        self.assertEqual(self.json("chats", "rm", 3, 1, 3), {"removed": 3, "ids": [3, 1]})
        self.assertEqual(self.titles(), [(2, "b")])

    def test_chats_of_scripts_are_listed_after_the_users_own(self):
        ours, theirs = pty.openpty()
        self.addCleanup(os.close, ours)
        self.addCleanup(os.close, theirs)
        self.finish(self.start("ask", "-m", model(), "-n", 1, "Typed", stdout=theirs))
        self.ask("Scripted", tokens=1)
        self.assertRegex(self.hearth("chats")[0], r"Typed\n\nFrom scripts:\n.* Scripted\n")
        self.assertEqual(self.titles(), [(2, "Scripted"), (1, "Typed")])

    def test_control_characters_reach_a_terminal_inert(self):
        self.add("a\x1b]0;title\x07 \u202e b", "c\x1b[2J\x9b")
        for words in (
            ["list"],
            ["show"],
            ["search", "c"],
            ["export"],
            ["export", "--format=markdown"],
        ):
            ours, theirs = pty.openpty()
            self.finish(self.start("chats", *words, stdout=theirs))
            shown = os.read(ours, 4096).decode()
            self.assertNotRegex(shown, "[\x1b\x07\x9b\u202e]")
            os.close(ours)
            os.close(theirs)

    def assert_holds(self, export):
        """Every key that was released still has its value; later releases may add others."""

        def pruned(now, then):
            if isinstance(then, dict):
                return {key: pruned(now[key], then[key]) for key in then}
            if isinstance(then, list):
                return [pruned(*pair) for pair in zip(now, then, strict=True)]
            return now

        then = json.loads(export.read_text())["chats"]
        self.assertEqual(pruned(self.json("chats", "export")["chats"], then), then)
        self.assertEqual([id for id, _ in self.titles("search", "北京")], [2])

    def test_every_released_database_and_export_opens_whole(self):
        exports = sorted(RELEASED.glob("*.json"))
        self.assertTrue(exports)
        for export in exports:
            self.hearth("chats", "import", export)
            self.assert_holds(export)
            shutil.copy(export.with_suffix(".db"), self.data / "chats.db")
            self.assert_holds(export)
            self.assertIn("SmolLM2-360M", self.refusal("ask", "Which was the last model?"))
            shutil.rmtree(self.data)

    def test_a_line_that_the_first_release_stored_for_no_chat_goes_with_the_next(self):
        self.data.mkdir(parents=True)
        shutil.copy(RELEASED / "0.1.0.db", self.data / "chats.db")
        with closing(sqlite3.connect(self.data / "chats.db")) as db, db:
            lines = (0, "/system Xylophonist"), (2, "Hi"), (0, "An unsent draft")
            db.executemany("INSERT INTO inputs (chat, text) VALUES (?, ?)", lines)
        self.hearth("chats", "rm", 2)
        stored = (self.data / "chats.db").read_bytes()
        self.assertEqual((b"Xylophonist" in stored, b"An unsent draft" in stored), (False, True))

    def test_thinking_that_the_first_release_stored_is_set_apart(self):
        replies = {
            "<think>\nZebras.\n</think>\n\nSay </think>.": ("\nZebras.\n", "Say </think>."),
            "<think>Cut off": ("Cut off", ""),
            "A <think> tag": (None, None),
        }
        self.data.mkdir(parents=True, exist_ok=True)
        shutil.copy(RELEASED / "0.1.0.db", self.data / "chats.db")
        with closing(sqlite3.connect(self.data / "chats.db")) as db, db:
            db.executemany(
                "INSERT INTO messages (chat, parent, created, role, content)"
                " VALUES (2, 6, 0, ?, ?)",
                [("user", "<think>mine</think>")] + [("assistant", text) for text in replies],
            )
        typed, *messages = self.json("chats", "export", 2)["chats"][0]["messages"][2:]
        self.assertNotIn("thinking", typed)
        split = {m["content"]: (m.get("thinking"), m.get("answer")) for m in messages}
        self.assertEqual(split, replies)
        self.assertEqual([id for id, _ in self.titles("search", "zebra")], [2])
