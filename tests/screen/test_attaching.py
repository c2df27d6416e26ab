"""The screen beside the user's own server, and beside a program that holds the chats."""

import http.client
import json
import sqlite3
import subprocess
from contextlib import closing

from terminal import BUILD, PATIENCE_S, WAIT, ScreenTest, wait_until


class Attached(ScreenTest):
    def serve(self, model="served"):
        t = self.t
        self.server = subprocess.Popen(
            [t.program, "serve", model, "--listen", "127.0.0.1:0", "--json"],
            env=t.env | {"HEARTH_API_KEY": "key-of-the-tests"},
            stdout=subprocess.PIPE,
        )
        self.addCleanup(self.server.__exit__, None, None, None)
        self.addCleanup(self.server.terminate)
        self.port = int(json.loads(self.server.stdout.readline())["url"].rpartition(":")[2])

    def start_reply(self):
        self.serve()
        self.t.start(model=None, ready="served q4")
        self.t.say("Go", f"Before the drop{WAIT} and after it")
        self.t.see("Before the drop")

    def wait_for_stop(self, stop):
        last = "SELECT stop FROM messages ORDER BY id DESC LIMIT 1"
        wait_until(lambda: self.t.query(last) == [(stop,)], lambda: self.t.query(last))

    def test_a_reply_outlives_its_terminal_and_is_rejoined(self):
        t = self.t
        self.start_reply()
        t.hang_up()
        t.start("-c", model=None)
        t.see("Before the drop", "Ctrl-C stop")
        t.go()
        t.see("Before the drop and after it", without=["Ctrl-C stop"])
        self.assertEqual(t.stored(), ["Go", "Before the drop and after it"])
        self.assertEqual(len(t.requests()), 1)

    def test_a_reply_is_stored_though_nobody_comes_back(self):
        self.start_reply()
        self.t.hang_up()
        self.t.go()
        self.wait_for_stop("end")
        self.assertEqual(self.t.stored(), ["Go", "Before the drop and after it"])

    def test_a_reply_stops_when_its_chat_is_deleted(self):
        t = self.t
        self.serve()
        t.start(model=None)
        t.say("Go", f"One{WAIT} two{WAIT} three")
        t.see("One")
        t.hang_up()
        t.run("chats", "rm", "1")
        t.go()
        self.assertIn("to: Next", t.run("ask", "--no-stdin", "Next"))

    def test_whoever_joins_may_stop_a_reply_but_does_not_by_leaving(self):
        t = self.t
        self.start_reply()
        t.start("-c", model=None)
        t.see("Before the drop▌")
        t.quit()
        t.start("-c", model=None)
        t.see("Before the drop▌")  # until it has joined, Ctrl-C would stop the loading
        t.press("C-c")
        self.wait_for_stop("cancelled")
        t.see("Before the drop", "stopped")

    def test_a_killed_server_loses_nothing_and_the_screen_carries_on(self):
        t = self.t
        self.start_reply()
        self.server.kill()
        t.see("Your server has stopped", "Before the drop")
        t.say("Again")
        self.assertEqual(t.stored(), ["Go", "Before the drop", "Again", "Reply 1 to: Again"])

    def test_a_server_that_came_back_is_found_again(self):
        t = self.t
        self.serve()
        t.start(model=None)
        self.server.kill()
        t.see("Your server has stopped")
        self.serve()
        t.run("ask", "--no-stdin", "First")
        t.say("Second")
        t.see("Reply 2 to: Second")

    def test_the_panel_and_the_neuron_view_show_another_clients_request(self):
        t = self.t
        self.serve()
        t.start(model=None)
        t.write("reply", f"An agent's words{WAIT}")
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE_S)) as c:
            body = json.dumps({"messages": [{"role": "user", "content": "Hi"}]})
            key = {"Authorization": "Bearer key-of-the-tests"}
            c.request("POST", "/v1/chat/completions", body, key)
            t.see("42.5 tok/s", "Answering another client", without=["agent's"])
            t.press("F4")
            t.see("agent's words")
            t.press("F4")
            t.enter("Mine")
            wait_until(lambda: t.query("SELECT count(*) FROM messages") == [(2,)])
            t.go()
            self.assertEqual(c.getresponse().status, 200)
        t.see("Reply 1 to: Mine", without=["agent's", "Answering"])

    def test_another_model_is_loaded_beside_the_server_and_leaves_it_alone(self):
        t = self.t
        self.serve()
        t.start(model=None)
        t.enter("/model broken")
        t.see("cut short")
        t.say("One")
        t.enter("/model other")
        t.see("Your server runs served", "other q4")
        t.say("Two")
        self.assertIn("Reply 2 to: Three", t.run("ask", "--no-stdin", "Three"))
        self.assertEqual([r["model"] for r in t.requests()], ["served", "other", "served"])

    def test_an_option_that_a_chat_has_changed_is_not_taken_as_given(self):
        t = self.t
        self.serve()
        t.start(model=None)
        ask = "ask", "--no-stdin", "--sparsity", "auto", "Hi"
        t.say("One")
        self.assertIn("Reply 2", t.run(*ask))
        t.enter("/sparsity fast")
        t.match(r"sparsity +fast")
        self.assertIn("Reply 1", t.run(*ask))  # the first of an engine of its own

    def test_another_build_does_not_attach(self):
        self.serve()
        words = [BUILD / "hearth", "ask", "-m", "served", "Hi"]
        options = {"env": self.t.env, "stdin": subprocess.DEVNULL, "encoding": "utf-8"}
        self.assertIn("another build", subprocess.run(words, capture_output=True, **options).stderr)
        self.assertEqual(self.t.requests(), [])


class Busy(ScreenTest):
    def hold_chats(self):
        db = sqlite3.connect(self.t.home / ".local/share/hearth/chats.db", timeout=PATIENCE_S)
        self.addCleanup(db.close)
        db.execute("BEGIN IMMEDIATE")
        return db

    def test_a_reply_goes_on_and_is_stored_once_the_chats_are_free(self):
        t = self.t
        t.start()
        t.say("Go", f"One{WAIT} two three")
        t.see("One")
        db = self.hold_chats()
        t.go()
        t.see("One two three", "Waiting for the chats")
        db.rollback()
        t.see("One two three", without=["Waiting", "Ctrl-C stop"])
        self.assertEqual(t.stored(), ["Go", "One two three"])

    def test_a_message_waits_in_view_while_the_next_is_typed(self):
        t = self.t
        t.start()
        t.say("First")
        db = self.hold_chats()
        t.enter("Second")
        t.see("Waiting for the chats")
        t.type("Third")
        t.see_draft("Third")
        db.rollback()
        t.see("Reply 2 to: Second", without=["Waiting"])
        t.see_draft("Third")

    def test_a_wait_can_be_given_up_and_the_message_stays(self):
        t = self.t
        t.start()
        t.say("First")
        self.hold_chats()
        t.enter("Second")
        t.see("Waiting for the chats")
        t.press("C-c")
        t.see(without=["Waiting"])
        t.see_draft("Second")
