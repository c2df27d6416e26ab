"""Sending, stopping, saving, and coming back."""

import os
import signal
import time

from terminal import FAIL, WAIT, ScreenTest, has_ended, wait_until


class Chatting(ScreenTest):
    def test_a_reply_streams_and_is_found_again(self):
        t = self.t
        t.start()
        t.say("Hello there", f"Good morning{WAIT} to you")
        t.see("Good morning▌", "Ctrl-C stop", without=["to you"])
        t.go()
        t.see("Good morning to you", "42.5 tok/s · hit rate 90.0%", "context 6/4096", without=["▌"])
        self.assertIn("To go on: hearth -c 1", t.quit())
        self.assertEqual(t.state("#{alternate_on} #{mouse_any_flag} #{cursor_flag}"), "0 0 1")
        self.assertEqual(t.query("SELECT tokens_per_s, recall FROM messages")[1], (42.5, 0.9))

        t.start("-c", model=None)
        t.see("Good morning to you", "42.5 tok/s · hit rate 90.0%", "context 6/4096", "tiny q4")
        t.say("More")
        self.assertEqual(
            t.stored(), ["Hello there", "Good morning to you", "More", "Reply 1 to: More"]
        )
        self.assertEqual(
            [turn[0] for turn in t.requests()[-1]["turns"]], ["user", "assistant", "user"]
        )

    def test_control_c_at_every_stage(self):
        t = self.t
        t.start(model="slow", ready="1.7 GB of 3.4 GB")
        t.press("C-c")
        t.see("Stopped loading slow", without=["Downloading"])

        t.write("reply", f"{WAIT}never")
        t.enter("first")
        t.see("waiting for the model", "Downloading")
        t.go()
        t.match(r"Reading .* 50%")
        t.press("C-c")
        t.see("not answered", without=["Reading"])
        self.assertEqual(t.stored(), ["first"])

        t.say("/retry", f"Half{WAIT} never")
        t.see("Half▌")
        t.press("C-c")
        t.see("stopped · /continue", without=["▌"])
        t.say("/continue", f" and{WAIT} the rest")
        t.type("ahead")
        t.see("Half and▌")
        t.go()
        t.see("Half and the rest", without=["▌", "stopped"])
        t.press("C-c", "!")
        t.match(r"^ › (ahead)?!$")  # it spares the draft only if this machine was prompt
        self.assertTrue(t.requests()[-1]["continuing"])
        self.assertEqual(t.stored(), ["first", "Half and the rest"])

    def test_typing_ahead(self):
        t = self.t
        t.start()
        t.say("one", f"First{WAIT} done")
        t.enter("two")
        t.see('"two" is sent when this reply ends')
        t.write("reply", f"Second{WAIT}")
        t.go()
        t.see("Second▌")
        t.enter("three")
        t.type("four")
        t.press("C-c")
        t.see_draft("three", "", "four")
        self.assertEqual(t.stored(), ["one", "First done", "two", "Second"])

    def test_a_message_that_was_waiting_is_kept_on_leaving(self):
        t = self.t
        t.start()
        t.say("one", f"First{WAIT}")
        t.see("First▌")
        t.enter("two")
        t.quit()
        self.assertEqual(t.stored(), ["one", "First", "two"])

    def test_a_failed_reply_keeps_the_chat(self):
        t = self.t
        t.start()
        t.say("Hi", f"So far{FAIL}")
        t.see("So far", "failed · /continue", "! the disk could not be read")
        t.say("Again")
        t.see("Reply 1 to: Again", "failed", without=["could not be read", "/continue"])

    def test_a_full_context_drops_turns_from_the_prompt_only(self):
        t = self.t
        t.start(model="cramped", size=(100, 30))
        t.say("oldest " * 20, "fine")
        t.say("newer " * 15, "also fine")
        t.see("The context is full", "1 above: out of the model's context", "oldest", "18/30")
        t.press("F7")
        t.say("word " * 29, "one too many")
        t.see("30/30")

    def test_a_dropped_connection_saves_the_reply(self):
        t = self.t
        for chat, trap in enumerate(["", "trap '' HUP; "], 1):
            t.open(trap + t.command("-m", "tiny"))
            t.see("tiny q4")
            pid = int((t.home / "pid").read_text())
            t.say("Hi", f"Partial words{WAIT}")
            t.see("Partial words")
            started = time.monotonic()
            t.hang_up()
            wait_until(lambda pid=pid: has_ended(pid))
            self.assertLess(time.monotonic() - started, 20)  # bench.py has the real limit
            self.assertEqual(t.stored(chat), ["Hi", "Partial words"])

    def test_a_kill_keeps_the_reply_so_far(self):
        t = self.t
        t.start()
        t.say("Hi", f"Almost all{WAIT}")
        wait_until(lambda: t.stored() == ["Hi", "Almost all"])
        os.kill(t.pid, signal.SIGKILL)
        t.start("-c")
        t.see("Almost all", "cut off · /continue")

    def test_no_key_waits_for_the_disk(self):
        t = self.t
        t.start()
        t.say("Hi")
        stuck = t.write("stuck", "")
        self.addCleanup(stuck.unlink)
        t.say("More")
        wait_until((t.home / "flushing").exists)
        t.enter("/rename Patient")
        t.type("still here")
        t.see("Reply 2 to: More", "hearth  Patient", "still here")

    def test_every_way_out_restores_the_terminal(self):
        t = self.t
        for number in (signal.SIGTERM, signal.SIGABRT):
            t.open(f"ulimit -c 0; stty -g; {t.command('-m', 'tiny')}; stty -g; echo over; exec cat")
            t.see("tiny q4")
            os.kill(int((t.home / "pid").read_text()), number)
            modes = [line for line in t.see("over").split() if line.count(":") > 9]
            self.assertEqual(modes, [modes[0]] * 2)
            self.assertEqual(t.state("#{alternate_on} #{mouse_any_flag}"), "0 0")

    def test_suspend_resize_and_come_back(self):
        t = self.t
        t.open("PS1='ready> ' sh -i")
        t.see("ready>")
        t.enter(f"{t.program} -m tiny")
        t.see("tiny q4")
        t.type("my draft")
        t.press("C-z")
        t.see("Stopped", without=["my draft"])
        t.enter("echo sane$((6 * 7))")
        t.see("echo sane", "sane42")
        t.resize(100, 30)
        t.enter("fg")
        self.assertEqual(len(t.see_draft("my draft").splitlines()), 30)
        t.match(r"^[─┴]{100}$")
        t.say("!")
        t.see("Reply 1 to: my draft!")

    def test_no_save_stores_nothing(self):
        t = self.t
        t.add_chat("old", "older")
        t.start("--no-save", "-c")
        t.enter("secret")
        t.see("older", "Reply 1 to: secret")
        t.quit()
        self.assertEqual(t.stored(), ["old", "older"])
        self.assertEqual(t.query("SELECT * FROM inputs"), [])

    def test_a_bad_config_line_is_named(self):
        self.t.write(".config/hearth/hearth.conf", "panel = off\ntemperature = warm\n")
        self.t.start()
        self.t.see("hearth.conf", "warm", without=["Engine"])
