"""Continuing a chat: what is read again, and what happens when the context fills."""

import json

from harness import VARIED, CommandTest, model

LONG = "0123456789" * 200  # a token for each digit


class Resuming(CommandTest):
    def unread(self, reply):
        return reply["prompt_tokens"] - reply["cached_tokens"]

    def saved_contexts(self):
        return list(self.cache.glob("contexts/*"))

    def test_a_long_chat_resumes_without_being_read_again(self):
        # Sampling spells words otherwise than the tokenizer would, which must not matter.
        first = self.ask(LONG, *VARIED, tokens=300)
        self.assertGreater(first["prompt_tokens"], 2000)
        self.assertEqual(first["cached_tokens"], 0)
        alone = self.ask("123", "--no-save")["prompt_tokens"]
        for _ in range(2):
            later = self.ask("123", "-c", tokens=50)
            self.assertEqual(later["chat_id"], first["chat_id"])
            # The last token of the reply, the end of its turn, and the new turn.
            self.assertLessEqual(self.unread(later), 1 + 2 + alone)

    def test_a_saved_context_gives_the_same_reply_as_reading(self):
        self.ask(LONG[:300], "--weights", "f16", tokens=1)
        words = ["-c", "More", "--no-save", "--weights", "f16"]
        resumed = self.ask(*words)
        self.saved_contexts()[0].unlink()
        read = self.ask(*words)
        self.assertEqual((read["cached_tokens"] > 0, resumed["cached_tokens"] > 300), (False, True))
        self.assertEqual(resumed["ids"], read["ids"])

    def test_a_damaged_or_stale_context_is_ignored(self):
        self.ask(LONG[:300])
        [saved] = self.saved_contexts()
        self.assertEqual(saved.stat().st_mode & 0o077, 0)
        saved.write_bytes(saved.read_bytes()[:-100])
        self.assertEqual(self.ask("-c", "More")["cached_tokens"], 0)
        self.assertEqual(self.ask("-c", "More", "--weights", "q4")["cached_tokens"], 0)

    def test_contexts_stay_under_their_cap(self):
        self.ask(LONG[:300])
        cap = self.saved_contexts()[0].stat().st_size * 5 // 2
        for _ in range(3):
            self.ask(LONG[:300], "--saved-contexts", cap)
        self.assertEqual(len(self.saved_contexts()), 2)

    def test_a_chat_is_named_by_number_or_title_and_keeps_its_model_and_system(self):
        first = self.ask("Apples", "--system", LONG[:100])
        self.ask("Pears", using=model("other", seed=2))
        for naming in ["-c", first["chat_id"]], ["--continue=Apples"]:
            later = self.json("ask", *naming, "More", "-n", 2)
            self.assertEqual((later["chat_id"], later["model"]), (first["chat_id"], first["model"]))
            self.assertGreater(later["cached_tokens"], 100)

    def test_there_may_be_no_such_chat(self):
        self.assertIn("chat", self.refusal("ask", "-m", model(), "-c", "More"))
        self.assertIn("7", self.refusal("ask", "-m", model(), "-c", 7, "More"))


class Sharing(CommandTest):
    SYSTEM = ("--system", LONG[:1000])

    def files(self):
        return sorted(path.name for path in self.cache.glob("contexts/*"))

    def test_one_system_prompt_is_read_once_and_kept_once(self):
        self.ask("A chat of my own " + LONG[:300])
        replies = [self.ask(question, *self.SYSTEM) for question in ("One", "Two", "Three")]
        self.assertEqual([r["cached_tokens"] >= 1000 for r in replies], [False, True, True])
        self.assertEqual(self.files(), ["1.kv", "2.kv"])
        self.assertGreaterEqual(self.ask("-c", 4, "More")["cached_tokens"], 1000)

    def test_the_longest_prefix_is_found_whichever_chat_has_it(self):
        for length in 300, 900, 600:
            self.ask(LONG[:length] + "x", "--temperature", 1)
        reply = self.ask(LONG[:1200], "--temperature", 1)
        self.assertIn(reply["cached_tokens"], range(900, 920))

    def test_no_save_reads_the_cache_and_adds_nothing_to_it(self):
        for _ in range(2):
            self.assertEqual(self.ask("One", *self.SYSTEM, "--no-save")["cached_tokens"], 0)
        self.assertEqual(self.files(), [])
        self.ask("Two", *self.SYSTEM)
        before = (self.cache / "contexts/1.kv").read_bytes()
        self.assertGreaterEqual(self.ask("Three", *self.SYSTEM, "--no-save")["cached_tokens"], 1000)
        self.assertEqual(self.files(), ["1.kv"])
        self.assertEqual((self.cache / "contexts/1.kv").read_bytes(), before)

    def test_a_command_with_a_seed_computes_the_same_whatever_is_cached(self):
        words = [LONG[:1100], "--system", LONG[:100], *VARIED]
        cold, warm = self.ask(*words), self.ask(*words)
        self.assertEqual((cold["cached_tokens"], warm["cached_tokens"] > 800), (0, True))
        self.assertEqual(*((self.cache / "contexts" / name).read_bytes() for name in self.files()))

    def test_contexts_of_the_last_release_go_at_the_next_start(self):
        self.ask(LONG[:100])
        self.ask(LONG[100:200])
        saved = self.cache / "contexts/1.kv"
        saved.write_bytes(b"hearth kv 1" + saved.read_bytes()[11:])
        self.hearth("models")
        self.assertEqual(self.files(), ["2.kv"])

    def test_contexts_of_no_chat_go_at_the_next_start(self):
        self.ask(LONG[:100])
        self.write(self.cache / "contexts/7.kv", "of a chat that another program removed")
        self.hearth("chats", "list")
        self.assertEqual(self.files(), ["1.kv"])
        for path in self.data.glob("chats.db*"):
            path.unlink()
        self.hearth("models")
        self.assertEqual(self.files(), [])


class Filling(CommandTest):
    def test_too_long_a_prompt_is_refused_with_both_numbers(self):
        length = self.ask(LONG[:200], "--no-save")["prompt_tokens"]
        message = self.refusal("ask", "-m", model(), "--context", 128, LONG[:200])
        self.assertRegex(message, rf"\b{length}\b.*\b128\b")
        self.assertEqual(self.json("chats", "list")["chats"], [])

    def test_a_reply_stops_where_the_context_ends(self):
        reply = self.ask("Hi", "--context", 64, tokens=0)
        self.assertEqual(reply["stop"], "context")
        self.assertEqual(reply["prompt_tokens"] + len(reply["ids"]), 64)

    def test_old_turns_leave_in_runs_and_the_system_prompt_stays(self):
        self.ask("First", "--system", LONG[:100])
        replies = [self.ask(LONG[:20], "-c", "--context", 600) for _ in range(24)]
        dropped = [reply["dropped_messages"] for reply in replies]
        self.assertEqual(dropped, sorted(dropped))
        self.assertTrue(dropped[0] == 0 and dropped[-1] > 20, dropped)
        self.assertLessEqual(len(set(dropped)), 6, "the cache should serve most turns")
        for reply in replies:
            self.assertLess(reply["prompt_tokens"], 600)
            self.assertGreater(reply["cached_tokens"], 100)
            self.assertEqual(reply["dropped_messages"] % 2, 0)
        self.assertEqual(len(self.json("chats", "show", 1)["messages"]), 2 * 25)

    def test_a_huge_message_in_the_past_is_stepped_over(self):
        texts = ["Early", "Yes", "x " * 2_000_000, "Too long", "Late", "Yes"]
        turns = [{"role": ["user", "assistant"][i % 2], "content": t} for i, t in enumerate(texts)]
        self.hearth("chats", "import", self.write("chat.json", json.dumps(turns)))
        self.assertEqual(self.ask("-c", "More")["dropped_messages"], 4)

    def test_old_turns_give_way_in_the_middle_of_a_reply(self):
        self.ask(LONG[:120])
        reply = self.ask("-c", "More", "--context", 256, tokens=200)
        self.assertGreater(reply["prompt_tokens"], 120)
        self.assertEqual((reply["dropped_messages"], len(reply["ids"])), (2, 200))
