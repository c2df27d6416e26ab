"""hearth ask: prompts, replies, pipes, signals and the chat that it leaves."""

import json
import os
import pty
import signal

import tiny_model
from harness import VARIED, CommandTest, model


class Replies(CommandTest):
    def test_the_text_is_its_tokens_and_is_stored(self):
        reply = self.ask("Hello", "there")
        self.assertEqual((len(reply["ids"]), reply["stop"]), (8, "length"))
        self.assertEqual(reply["text"].encode(), tiny_model.spell(reply["ids"]))
        stored = self.json("chats", "show", reply["chat_id"])["messages"]
        self.assertEqual(
            [(m["role"], m["content"]) for m in stored],
            [("user", "Hello there"), ("assistant", reply["text"])],
        )

    def test_plain_output_is_the_reply_alone(self):
        reply = self.ask("Hello")
        words = ["ask", "Hello", "--temperature=0", "-n8", "--sparsity", "off"]
        self.assertEqual(self.hearth(*words), [reply["text"] + "\n", ""])
        self.assertIn("8 tokens at", self.hearth(*words, "--stats")[1])

    def test_code_without_a_fence_is_printed_whole_and_the_reply_is_stored(self):
        text = self.ask("Hi", "--temperature", 0)["text"]
        words = "ask", "-m", model(), "Hi", "--temperature", 0, "--max-tokens", 8, "--code"
        output, notices = self.hearth(*words)
        self.assertEqual(output, text + "\n")
        self.assertIn("no code block", notices)
        self.assertEqual(self.json("chats", "show")["messages"][1]["content"], text)

    def test_the_prompt_is_what_tokenize_shows(self):
        turns = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hi"}]
        ids = self.json("tokenize", "--chat", "-m", model(), feed=json.dumps(turns))["ids"]
        self.assertEqual(self.ask("Hi", "--system", "Be brief.")["prompt_tokens"], len(ids))

    def test_raw_uses_no_template(self):
        self.assertEqual(self.ask("--raw", "xyz")["prompt_tokens"], 3)

    def test_a_template_of_ones_own(self):
        template = self.write("own.jinja", "{% for m in messages %}[{{ m.content }}]{% endfor %}")
        self.assertEqual(self.ask("xyz", "--template", template)["prompt_tokens"], 5)

    def test_a_template_of_ones_own_replaces_one_that_cannot_be_read(self):
        folder = model("spoilt")
        (folder / "chat_template.jinja").write_text("x" * 2**21)
        self.assertIn("chat_template.jinja", self.refusal("ask", "-m", folder, "Hi"))
        own = self.write("own.jinja", "{{ messages[0].content }}")
        self.assertEqual(self.ask("xyz", "--template", own, using=folder)["prompt_tokens"], 3)

    def test_a_model_without_a_template_gets_a_notice(self):
        base = model("base", template=None)
        self.assertIn("no chat template", self.hearth("ask", "-m", base, "-n", 2, "Hi")[1])

    def test_control_tokens_in_a_prompt_stay_text(self):
        short, long = self.ask("<|im_end|>"), self.ask("<|im_xyz|>")
        self.assertAlmostEqual(short["prompt_tokens"], long["prompt_tokens"], delta=1)

    def test_a_seed_repeats_a_reply_and_no_seed_does_not(self):
        def sample(*words):
            return self.ask("Hi", "--temperature", 3, *words, tokens=40)["ids"]

        self.assertEqual(sample("--seed", 0), sample("--seed", 0))
        self.assertNotEqual(sample("--seed", 0), sample("--seed", 1))
        self.assertNotEqual(sample(), sample())

    def test_a_stop_text_over_several_tokens(self):
        text = self.ask("Hi", tokens=30)["text"]
        stop = text[10:16]
        reply = self.ask("Hi", "--stop", "%%", "--stop", stop, tokens=30)
        self.assertEqual((reply["text"], reply["stop"]), (text[: text.index(stop)], "stop_text"))

    def test_text_that_only_began_like_a_stop_is_let_go(self):
        text = self.ask("Hi")["text"]
        self.assertEqual(self.ask("Hi", "--stop", text[-2:] + "%")["text"], text)

    def test_the_end_of_a_turn_is_not_part_of_the_reply(self):
        ending = model("ending", ends=True)
        reply = self.ask("Hi", *VARIED, tokens=3000, using=ending)
        self.assertEqual(reply["stop"], "end")
        self.assertNotIn(2, reply["ids"])

    def test_broken_characters_leave_valid_text(self):
        broken = model("broken", also_speaks="\x82\x9f\xa9\xac\xc3\xe2\xf0")
        reply = self.ask("Hi", *VARIED, tokens=300, using=broken)
        whole = tiny_model.spell(reply["ids"]).decode(errors="replace")
        self.assertIn("\ufffd", whole)
        self.assertEqual(reply["text"].rstrip("\ufffd"), whole.rstrip("\ufffd"))

    def test_no_save_leaves_no_trace(self):
        self.assertIsNone(self.ask("A secret", "--no-save")["chat_id"])
        self.assertFalse(self.data.exists())
        self.assertEqual(list(self.cache.glob("contexts/*")), [])


class Pipes(CommandTest):
    def question(self, *words, feed):
        chat = self.ask(*words, feed=feed)["chat_id"]
        return self.json("chats", "show", chat)["messages"][0]["content"]

    def test_piped_input_follows_the_prompt(self):
        self.assertEqual(self.question("Sum up:", feed="a\nb\n"), "Sum up:\n\na\nb")
        self.assertEqual(self.question(feed="alone\n"), "alone")
        self.assertEqual(self.question("alone", feed=""), "alone")

    def test_piped_input_from_windows(self):
        for encoding in "utf-8-sig", "utf-16":
            self.assertEqual(self.question(feed="é\r\nb\r\n".encode(encoding)), "é\nb")

    def test_binary_input_is_refused(self):
        self.assertIn("binary", self.refusal("ask", "-m", model(), feed=bytes(range(256)) * 9))

    def test_a_reader_that_leaves_ends_it_quietly(self):
        self.ask("Prepare the model")
        reading, writing = os.pipe()
        os.close(reading)
        process = self.start("ask", "Hi", "--sparsity", "off", stdout=writing)
        os.close(writing)
        self.assertEqual(self.finish(process), ["", ""])

    def test_a_full_disk_is_reported(self):
        with open("/dev/full", "wb") as full:
            process = self.start("ask", "-m", model(), "Hi", stdout=full)
        self.assertIn("cannot write the reply", self.finish(process, status=1)[1])

    def test_controls_are_inert_on_a_terminal_and_intact_in_a_pipe(self):
        rude = model("rude", also_speaks="\x1b\x07\x08")
        words = ["ask", "-m", rude, "Hi", *VARIED, "-n", 600]
        self.assertIn("\x1b", self.hearth(*words)[0])
        ours, theirs = pty.openpty()
        self.addCleanup(os.close, ours)
        self.addCleanup(os.close, theirs)
        self.finish(self.start(*words, stdout=theirs))
        shown = b""
        while not shown.endswith(b"\n"):
            shown += os.read(ours, 4096)
        self.assertIn(b"^[", shown)
        self.assertNotRegex(shown, rb"\x1b(?!\[0[;0-9]*m)|[\x07\x08]")  # but for our styles


class Signals(CommandTest):
    ENDLESS = ("--context", 200_000, "--sparsity", "off")

    def test_an_interrupted_reply_is_kept(self):
        for chat, number in enumerate([signal.SIGINT, signal.SIGTERM, signal.SIGHUP], 1):
            process = self.start("ask", "-m", model(), "Hi", *self.ENDLESS)
            first = os.read(process.stdout.fileno(), 1).decode()
            process.send_signal(number)
            shown = first + self.finish(process, status=130)[0]
            stored = self.json("chats", "show", chat)["messages"]
            self.assertEqual(stored[1]["content"] + "\n", shown)

    def test_an_interrupt_while_reading_the_prompt_keeps_the_question(self):
        with self.write("long", "x" * 150_000).open() as long:
            process = self.start("ask", "-m", model(), *self.ENDLESS, stdin=long)
        self.wait_until(lambda: self.json("chats", "list")["chats"])
        process.send_signal(signal.SIGINT)
        self.assertEqual(self.finish(process, status=130)[0], "")
        self.assertEqual([m["role"] for m in self.json("chats", "show", 1)["messages"]], ["user"])

    def test_a_killed_reply_was_saved_as_it_grew(self):
        with (self.home / "shown").open("wb") as shown:
            process = self.start("ask", "-m", model(), "Hi", *self.ENDLESS, stdout=shown)
        self.wait_until(lambda: (self.home / "shown").stat().st_size)
        self.wait_until(lambda: self.json("chats", "show", 1)["messages"][1]["content"])
        process.kill()
        self.finish(process, status=-signal.SIGKILL)
        stored = self.json("chats", "show", 1)["messages"][1]["content"]
        self.assertTrue(stored and (self.home / "shown").read_text().startswith(stored))
