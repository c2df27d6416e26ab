"""Other programs' exports, and importing beside other writers."""

import json
import os
import pty
import signal
import sqlite3

from harness import CommandTest


def turn(role, content, **more):
    return {"role": role, "content": content} | more


def lines(*values):
    return "".join(json.dumps(value) + "\r\n" for value in values)


class Formats(CommandTest):
    def imported(self, value):
        """The new chats, and the counts of what was left out, which are also in a notice."""
        text = value if isinstance(value, str) else json.dumps(value, indent=1)
        output, errors = self.hearth("chats", "import", "-", "--json", feed=text)
        done = json.loads(output)
        for what, count in done["left_out"].items():
            self.assertIn(f"{what} ({count})", errors)
        chats = sorted(self.json("chats", "export")["chats"], key=lambda chat: chat["id"])
        return chats[-done["chat_count"] :], done["left_out"]

    def texts(self, value):
        chats, left_out = self.imported(value)
        return [[m["content"] for m in chat["messages"]] for chat in chats], left_out

    def test_lists_and_lines_of_chats(self):
        chats = [turn("user", "A"), turn("assistant", "a")], [turn("user", "B")]
        shared = [
            {"id": "1", "conversations": [{"from": "human", "value": "A"}]},
            {"id": "2", "conversations": [{"from": "human", "value": "B"}]},
        ]
        shared[0]["conversations"].append({"from": "gpt", "value": "a"})
        wrapped = [{"messages": chat} for chat in chats]
        for value in chats, wrapped, shared, lines(*chats), lines(*wrapped), lines(*shared):
            self.assertEqual(self.texts(value), ([["A", "a"], ["B"]], {}), value)
        self.assertEqual(self.texts("\ufeff" + lines(*chats[0])), ([["A", "a"]], {}))

    def test_what_cannot_be_kept_is_counted(self):
        messages = [
            turn("user", "Look", images=["iVBORw0KGgo="]),
            turn("user", [{"type": "text", "text": "And"}, {"type": "image_url"}]),
            turn("assistant", None, tool_calls=[{"id": "1"}, {"id": "2"}], refusal=None),
            turn("tool", "12 degrees"),
            turn("assistant", "Cut \ud83d, whole \U0001f600, \\ud83d"),
        ]
        texts, left_out = self.texts([{"tools": [{}], "messages": messages}, {"messages": []}])
        self.assertEqual(texts, [["Look", "And", "Cut \ufffd, whole \U0001f600, \\ud83d"]])
        counts = {"tools": 1, "images": 2, "tool_calls": 2, "messages with no text": 1}
        counts |= {"messages of tools": 1, "broken characters": 1, "chats with no text": 1}
        self.assertEqual(left_out, counts)

    def test_every_system_prompt_and_all_thinking_is_kept(self):
        messages = [
            turn("system", "Inner rule."),
            turn("user", "Q"),
            turn("assistant", "A", reasoning_content="Hm"),
            turn("assistant", [{"type": "thinking", "thinking": "Hm"}, {"text": "A"}]),
            turn("assistant", "<think>Hm</think>A"),
        ]
        (chat,), left_out = self.imported({"system": "Top rule.", "messages": messages})
        self.assertEqual((chat["system"], left_out), ("Top rule.\n\nInner rule.", {}))
        (again,), _ = self.imported(self.json("chats", "show"))
        for replies in chat["messages"][1:], again["messages"][1:]:
            self.assertEqual([(m["thinking"], m["answer"]) for m in replies], [("Hm", "A")] * 3)

    def test_chatgpt_with_its_branches(self):
        def node(parent, time, role, content, **more):
            if isinstance(content, list):
                content = {"content_type": "text", "parts": content}
            message = {"author": {"role": role}, "content": content, "create_time": time}
            return {"parent": parent, "message": message | more}

        context = {"content_type": "user_editable_context", "user_instructions": "Be brief."}
        picture = {"content_type": "image_asset_pointer"}
        mapping = {  # children come before their parents, as they may
            "second": node("tool", 60.5, "assistant", ["Two"], metadata={"model_slug": "o3"}),
            "tool": node("call", 50, "tool", ["Result"]),
            "call": node("thought", 40, "assistant", {"text": "1+1"}, recipient="python"),
            "thought": node("question", 30, "assistant", {"thoughts": [{"content": "Hm"}]}),
            "first": node("question", 20, "assistant", ["One"], recipient="all"),
            "question": node("context", 10, "user", [picture, "Q"]),
            "context": node("hidden", None, "user", context),
            "hidden": node("root", None, "system", [""]),
            "root": {"parent": None, "message": None},
        }
        loop = {"a": node("b", 1, "user", ["A"]), "b": node("a", 2, "user", ["B"])}
        heading = {"title": "T", "create_time": 5.5, "update_time": 70, "current_node": "first"}
        export = [heading | {"mapping": mapping}, {"mapping": loop}]
        (chat, looped), left_out = self.imported(export)
        self.assertEqual(left_out, {"images": 1, "tool_calls": 1, "messages of tools": 1})
        self.assertEqual(
            [chat[key] for key in ("title", "system", "created", "updated", "leaf")],
            ["T", "Be brief.", 5, 70, 2],
        )
        self.assertEqual(
            [(m["parent"], m["content"], m["created"], m.get("model")) for m in chat["messages"]],
            [(0, "Q", 10, None), (1, "One", 20, None), (1, "<think>Hm</think>Two", 60, "o3")],
        )
        self.assertEqual(len(looped["messages"]), 2)


class BesideOthers(CommandTest):
    def setUp(self):
        super().setUp()
        self.hearth("chats", "import", "-", feed=lines(turn("user", "Mine")))
        self.db = sqlite3.connect(self.data / "chats.db", timeout=100, isolation_level=None)
        self.addCleanup(self.db.close)

    def count(self, table):
        return self.db.execute(f"SELECT count(*) FROM {table}").fetchone()[0]

    def start_long_import(self):
        """Returns it half way, waiting for the lock that this test then holds."""
        chat = lines({"messages": [turn("user", "Xylophonists play. " * 50)]})
        process = self.start("chats", "import", self.write("long.jsonl", chat * 30000))
        self.wait_until(lambda: self.count("messages") > 1)
        self.db.execute("PRAGMA busy_timeout = 0")
        self.wait_until(self.take_lock)
        self.assertLess(self.count("messages"), 30000)
        return process

    def take_lock(self):
        try:
            return self.db.execute("BEGIN IMMEDIATE")
        except sqlite3.OperationalError:
            return False

    def assert_only_mine(self):
        self.assertEqual([chat["title"] for chat in self.json("chats")["chats"]], ["Mine"])
        self.assertEqual(self.json("chats", "search", "xylo")["chats"], [])

    def test_an_import_lets_others_write_and_shows_nothing_until_it_ends(self):
        for number, status in (signal.SIGINT, 130), (signal.SIGKILL, -9):
            process = self.start_long_import()
            self.assert_only_mine()
            process.send_signal(number)
            self.db.execute("COMMIT")
            self.finish(process, status)
            self.assert_only_mine()
            self.assertEqual((self.count("chats"), self.count("messages")), (1, 1))
            self.assertEqual(len(self.json("chats", "search", "mine")["chats"]), 1)
        self.db.close()
        for path in self.data.iterdir():
            self.assertNotIn(b"lophonist", path.read_bytes(), path)

    def interrupt_wait(self, *words, status=130):
        ours, theirs = pty.openpty()
        self.addCleanup(os.close, ours)
        self.addCleanup(os.close, theirs)
        process = self.start(*words, stdin=theirs, stdout=theirs, stderr=theirs)
        self.assertIn(b"waiting for the chats", os.read(ours, 4096))
        process.send_signal(signal.SIGINT)
        self.assertEqual(process.wait(), status)

    def test_a_wait_shows_and_can_be_cancelled(self):
        self.take_lock()
        self.interrupt_wait("chats", "rm", 1)

    def test_so_can_the_wait_to_bring_a_database_up_to_date(self):
        self.db.execute("DELETE FROM remembered WHERE name = 'index'")
        self.take_lock()
        self.interrupt_wait("chats")
        self.interrupt_wait("ask", "Hi")
        self.interrupt_wait(status=-signal.SIGINT)
