"""The way of a model: what is refused, what is cached, and what is made again."""

import json
import resource
import shutil
import signal

import tiny_model
from harness import CommandTest, model

PROSE = "".join(f"On day {day} the river rose, and then it fell again.\n" for day in range(400))


class ModelTest(CommandTest):
    def own_model(self):
        return shutil.copytree(model(), self.home / "own")

    def packs(self):
        """Each pack in the cache, with what tells one writing of it from another."""
        found = [p for p in self.cache.rglob("*") if p.suffix in (".draft", ".pack", ".records")]
        return {path: (path.stat().st_ino, path.stat().st_mtime_ns) for path in found}


class Refusals(ModelTest):
    def refuse(self, name):
        message = self.refusal("ask", "-m", name, "Hi")
        self.assertEqual(len(message.splitlines()), 1, message)
        self.assertEqual(self.packs(), {})
        self.assertEqual(self.json("chats", "list")["chats"], [])
        return message

    def test_a_missing_model(self):
        self.assertIn("absent", self.refuse("./absent"))
        self.assertIn("HF_HUB_OFFLINE", self.refuse("nobody/nothing"))

    def test_cut_weights(self):
        weights = self.own_model() / "model.safetensors"
        whole = weights.read_bytes()
        for size in 0, 3, 24, len(whole) // 2, len(whole) - 1:
            weights.write_bytes(whole[:size])
            self.assertIn("model.safetensors", self.refuse("own"))

    def test_an_unsupported_model(self):
        odd = model("odd", model_type="mamba", architectures=("MambaForCausalLM",))
        self.assertIn("mamba", self.refuse(odd).lower())

    def test_a_missing_tokenizer(self):
        (self.own_model() / "tokenizer.json").unlink()
        self.assertIn("tokenizer", self.refuse("own"))

    def test_a_pack_that_cannot_be_written_leaves_nothing(self):
        def limit():
            resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))

        process = self.start("ask", "-m", model(), "Hi", "--no-save", preexec_fn=limit)
        self.assertIn("cannot", self.finish(process, status=1)[1])
        self.assertEqual([p for p in self.cache.rglob("*") if p.stat().st_size > 40_000], [])
        self.ask("Hi")


class Caching(ModelTest):
    def test_the_disk_need_is_stated_once(self):
        words = ["ask", "-m", model(), "Hi", "-n", 1]
        self.assertRegex(self.hearth(*words)[1], r"up to [\d.]+ kB of disk")
        packs = self.packs()
        errors = self.hearth(*words)[1]
        self.assertNotIn("disk", errors)
        self.assertEqual((len(packs), self.packs()), (1, packs))

    def test_tokenize_reads_no_weights(self):
        (self.own_model() / "model.safetensors").write_bytes(b"")
        self.assertEqual(len(self.json("tokenize", "-m", "own", feed="xyz")["ids"]), 3)
        self.assertEqual(self.packs(), {})

    def test_a_damaged_pack_is_made_again(self):
        ids = self.ask("Hi")["ids"]
        [pack] = self.packs()
        whole = pack.read_bytes()
        middle = len(whole) // 2
        for damaged in b"", whole[:middle], whole[:middle] + b"\xff" * 999 + whole[middle + 999 :]:
            pack.write_bytes(damaged)
            self.assertEqual(self.ask("Hi")["ids"], ids)
            self.assertEqual(pack.read_bytes(), whole)

    def test_a_changed_source_is_packed_again(self):
        before = self.ask("Hi", using=self.own_model())["ids"]
        tiny_model.write(self.home / "own", seed=2)
        after = self.ask("Hi", using="own")["ids"]
        self.assertEqual(len(self.packs()), 1)
        self.assertEqual(after, self.ask("Hi", using=model("other", seed=2))["ids"])
        self.assertNotEqual(after, before)

    def test_eight_at_once_on_a_new_home(self):
        words = ["ask", "-m", model(), "--json", "-n", 4, "--temperature", 0]
        processes = [self.start(*words, "Hi") for _ in range(8)]
        printed = [self.finish(process) for process in processes]
        replies = [json.loads(output) for output, _ in printed]
        self.assertEqual(sorted(reply["chat_id"] for reply in replies), list(range(1, 9)))
        self.assertEqual(len({reply["text"] for reply in replies}), 1)
        self.assertEqual(sum("Preparing" in errors for _, errors in printed), 1)
        self.assertEqual(len(self.packs()), 1)


class Preparing(ModelTest):
    def test_by_default_a_smooth_model_is_exact_and_its_selector_watches(self):
        dense = self.ask("Hi")
        self.assertEqual({layer["selector"] for layer in dense["layers"]}, {"dense"})
        draft = self.packs()
        self.assertIn("profiled on", self.hearth("prepare", model())[0])
        final = self.packs()
        self.assertTrue(len(final) == 1 and final != draft, final)
        self.assertEqual(self.hearth("prepare", model())[1], "")
        usual, off = self.ask("Hi", tokens=40), self.ask("Hi", "--sparsity", "off", tokens=40)
        self.assertEqual((usual["ids"], usual["computed"]), (off["ids"], 1))
        self.assertEqual(self.packs(), final)
        for layer in usual["layers"]:
            self.assertEqual([layer[key] for key in ("selector", "watching")], ["gate", True])
            self.assertTrue(layer["firing"] < layer["watched"] < 1, layer)
            self.assertTrue(0.9 < layer["watched_recall"] <= 1, layer)

    def test_a_budget_makes_its_records_when_first_asked_for(self):
        self.hearth("prepare", model())
        before = self.ask("Hi")["ids"]
        self.assertLess(self.ask("Hi", "--sparsity", "fast")["computed"], 1)
        self.assertEqual(sorted(path.suffix for path in self.packs()), [".pack", ".records"])
        output, errors = self.hearth("prepare", model(), "--sparsity", "safe")
        self.assertEqual(("safe: reads" in output, errors), (True, ""))
        self.assertEqual(self.ask("Hi")["ids"], before)

    def test_a_relu_model_skips_by_default_once_it_is_prepared(self):
        relu = model("plain-relu", hidden_act="relu")
        self.assertIn("Running densely", self.hearth("ask", "-m", relu, "Hi", "-n", 1)[1])
        self.hearth("prepare", relu)
        usual, safe = self.ask("Hi", using=relu), self.ask("Hi", "--sparsity", "safe", using=relu)
        self.assertTrue(usual["computed"] == safe["computed"] < 1)
        self.assertEqual(len(self.packs()), 1)

    def test_a_model_that_needs_no_rounding_keeps_its_first_pack(self):
        self.ask("Hi", "--weights", "f16")
        first = self.packs()
        self.assertEqual(self.json("prepare", model(), "--weights", "f16")["corpus"], "bundled")
        self.assertEqual(self.packs(), first)

    def test_the_packs_of_the_last_release_go_whichever_model_they_are_of(self):
        folder = ".cache/hearth/models/unused/prepared/q4"
        stale = [
            self.write(f"{folder}/0123456789ab-ba9876543210.pack", b"HEARTH\r\npack 1" + bytes(99)),
            self.write(f"{folder}/0123456789ab-ba9876543210.vocabulary", "made from it"),
        ]
        current = self.write(f"{folder}/fedcba987654.pack", b"HEARTH\r\npack 10" + bytes(99))
        self.ask("Hi")
        self.assertEqual([path.exists() for path in (*stale, current)], [False, False, True])

    def test_sparsity_off_is_content_with_a_draft(self):
        prepared = self.json("prepare", model(), "--sparsity", "off")
        self.assertEqual((prepared["corpus"], prepared["safe"]), (None, None))

    def test_a_corpus_stays_in_use_until_the_bundled_one_is_asked_for(self):
        first = self.json("prepare", model())
        self.write("river.txt", PROSE)
        self.assertIn("river", self.json("prepare", model(), "--corpus", "river.txt")["corpus"])
        self.assertIn("river", self.json("prepare", model())["corpus"])
        self.assertEqual(self.json("prepare", model(), "--corpus", "bundled"), first)
        self.write("bundled", "A file of that name comes first.")
        self.assertIn("too few", self.refusal("prepare", model(), "--corpus", "bundled"))

    def test_from_chats(self):
        self.ask("Hi")
        self.assertIn("chat some more", self.refusal("prepare", "--from-chats"))
        self.write("chat.json", json.dumps([{"role": "user", "content": PROSE}]))
        self.hearth("chats", "import", "chat.json")
        self.assertEqual(self.json("prepare", "--from-chats")["corpus"], "chats")

    def test_an_interrupted_preparation_goes_on(self):
        process = self.start("prepare", model(), "--report")
        while b"profiling" not in (line := process.stdout.readline()):
            self.assertRegex(line, rb"^\d+ \d+ \w")
        process.send_signal(signal.SIGINT)
        self.finish(process, status=130)
        self.assertEqual(self.json("prepare", model())["corpus"], "bundled")


class Tracing(ModelTest):
    def trace(self, folder):
        reply = self.ask("Hi", "--trace", "trace", "--weights", "f16", using=folder, tokens=6)
        heading, *tokens = map(json.loads, (self.home / "trace").read_text().splitlines())
        self.assertEqual((self.home / "trace").stat().st_mode & 0o077, 0)
        self.assertEqual([token["id"] for token in tokens], reply["ids"][:-1])
        self.assertEqual(tokens[0]["position"], reply["prompt_tokens"])
        return heading, tokens, reply

    def test_neurons_have_the_numbers_of_the_source(self):
        relu = model("relu", hidden_act="relu", silent=(0, 1, 2, 50, 51))
        self.hearth("prepare", relu, "--weights", "f16", "--selector", "gate")
        self.configure("selector = gate")
        heading, tokens, reply = self.trace(relu)
        self.assertEqual((heading["model"], heading["corpus"]), (str(relu), "bundled"))
        for index, layer in enumerate(reply["layers"]):
            lists = [token["layers"][index] for token in tokens]
            self.assertAlmostEqual(sum(map(len, lists)) / 5 / 128, layer["computed"], places=6)
            # The silent neurons are stored last, so stored numbers would not leave these gaps.
            self.assertFalse({0, 1, 2, 50, 51} & {n for chosen in lists for n in chosen})

    def test_a_part_of_a_letter_keeps_its_bytes(self):
        words = ("Hi", "--trace", "trace", "--temperature", "50", "--seed", "1")
        reply = self.ask(*words, tokens=40)
        tokens = list(map(json.loads, (self.home / "trace").read_text().splitlines()))[1:]
        self.assertTrue(any("\ufffd" in token["text"] for token in tokens))
        written = b"".join(bytes(token["bytes"]) for token in tokens)
        self.assertIn(written.decode(errors="replace")[:-1].strip(), reply["text"])
        for token in tokens:
            self.assertEqual(bytes(token["bytes"]).decode(errors="replace"), token["text"])

    def test_a_trace_that_cannot_be_written(self):
        for path in "absent/trace", "/dev/full":
            self.assertIn(path, self.refusal("ask", "-m", model(), "Hi", "--trace", path))
