"""`ask` beside the user's own server, and beside a program that holds the chats."""

import signal
import sqlite3

from harness import PATIENCE_S, VARIED, CommandTest, model
from serving import CHAT, ServerTest, served_model

LONG = "0123456789" * 100  # a token for each digit


class Attached(ServerTest):
    def attached(self, *words):
        return self.json("ask", "--temperature", 1, "--top-k", 1, "-n", 8, *words)

    def cached(self, *texts):
        roles = ("user", "assistant")
        messages = [{"role": roles[i % 2], "content": text} for i, text in enumerate(texts)]
        usage = self.call(CHAT, {"messages": messages, "max_tokens": 4})["usage"]
        return usage["prompt_tokens_details"]["cached_tokens"]

    def test_ask_gets_the_same_from_the_server_as_by_itself(self):
        words = ["Hi", *VARIED, "-m", served_model(), "--sparsity", "off"]
        alone = self.attached(*words)
        self.serve("--sparsity", "off")
        [socket] = self.data.glob("*.socket")
        self.assertEqual(socket.stat().st_mode & 0o077, 0)
        attached = self.attached(*words)
        for key in "text", "ids", "stop", "model", "layers":
            self.assertEqual(attached[key], alone[key])
        stored = self.json("chats", "show", attached["chat_id"])["messages"]
        self.assertEqual([m["content"] for m in stored], ["Hi", attached["text"]])
        self.stop(self.server)
        self.assertFalse(socket.exists())

    def test_an_unsaved_system_prompt_is_read_once_and_stays_in_memory(self):
        self.serve("--sparsity", "off")
        words = ["--no-save", "--system", LONG]
        self.assertEqual(self.attached("One", *words)["cached_tokens"], 0)
        self.attached("Something else", "--no-save")
        self.assertGreater(self.attached("Two", *words)["cached_tokens"], 1000)
        self.stop(self.server)
        self.assertEqual(list(self.cache.glob("contexts/*")), [])

    def test_a_scripts_system_prompt_gets_one_file_whatever_comes_between(self):
        self.serve("--sparsity", "off")
        for words in ["One"], ["Two", "--no-save"], ["Three"], ["Four"]:
            self.attached(*words, "--system", LONG)
        self.stop(self.server)
        self.assertEqual([path.name for path in self.cache.glob("contexts/*")], ["1.kv"])

    def test_side_requests_evict_no_conversation(self):
        self.serve("--sparsity", "off")
        self.attached("a" + LONG)
        self.cached("b" + LONG)
        for number in range(12):
            self.cached(f"{number} {LONG[:60]}")
        self.assertGreater(self.cached("b" + LONG, "yes", "more"), 1000)
        self.assertGreater(self.attached("-c", "More")["cached_tokens"], 1000)

    def test_a_guest_cannot_tell_what_a_chat_says(self):
        self.serve("--sparsity", "off")
        for _ in "in the session", "on disk":
            self.attached(LONG)
            self.assertLess(self.cached(LONG[:30]), 50)
        self.assertLess(self.cached(LONG), 50)

    def test_a_deleted_chats_context_is_neither_used_nor_saved(self):
        self.serve("--sparsity", "off")
        self.attached(LONG)
        self.hearth("chats", "rm", 1)
        self.assertEqual(self.attached(LONG)["cached_tokens"], 0)
        self.hearth("chats", "rm", 2)
        self.stop(self.server)
        self.assertEqual(list(self.cache.glob("contexts/*")), [])

    def test_what_the_server_would_not_obey_runs_by_itself_and_says_so(self):
        self.serve("--sparsity", "off")
        self.assertIn("Because of --context", self.hearth("ask", "--context", 64, "Hi")[1])
        output, errors = self.hearth("ask", "-m", model(), "-n", 2, "--json", "Hi")
        self.assertIn("Your server runs", errors)
        self.assertIn(str(model()), output)

    def test_ctrl_c_stops_the_servers_reply(self):
        self.serve("--sparsity", "off")
        asking = self.start("ask", "Hi")
        asking.stdout.read(1)
        asking.send_signal(signal.SIGINT)
        self.finish(asking, 130)
        self.assertEqual(self.json("chats", "show", 1)["messages"][1]["stop"], "cancelled")

    def test_a_killed_server_loses_no_message_and_leaves_nothing_in_the_way(self):
        self.serve("--sparsity", "off")
        asking = self.start("ask", "Hi")
        first = asking.stdout.raw.read(1).decode()
        self.server.kill()
        self.server.wait()
        output, errors = self.finish(asking, 1)
        self.assertIn("server stopped", errors)
        stored = [m["content"] for m in self.json("chats", "show", 1)["messages"]]
        self.assertEqual(stored, ["Hi", (first + output).removesuffix("\n")])
        self.assertEqual(self.attached("-c", "More", "--sparsity", "off")["chat_id"], 1)
        self.serve("--sparsity", "off")
        self.assertIn("served", self.attached("Hi")["model"])


class Busy(CommandTest):
    def test_a_reply_waits_for_busy_chats_and_does_not_fail(self):
        asking = self.start("ask", "-m", model(), "--temperature", 0, "-n", 1500, "Hi")
        first = asking.stdout.raw.read(1).decode()
        db = sqlite3.connect(self.data / "chats.db", timeout=PATIENCE_S)
        self.addCleanup(db.close)
        db.execute("BEGIN IMMEDIATE")
        if db.execute("SELECT stop FROM messages WHERE id = 2").fetchone() != (None,):
            self.skipTest("the reply ended before the chats could be held")
        while b"waiting for the chats" not in (line := asking.stderr.readline()):
            self.assertTrue(line)
        db.rollback()
        output = first + self.finish(asking)[0]
        self.assertEqual(self.json("chats", "show", 1)["messages"][1]["content"] + "\n", output)
