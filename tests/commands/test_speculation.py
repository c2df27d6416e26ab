"""--speculate: who guesses, and that nobody changes a reply.

How far to guess depends on timing, so tests/unit/run/steps.c has the cases that need given lengths.
"""

import json
import shutil

from harness import ROOT, CommandTest, model

REPEATS = "the rain in the north and the rain in the south and the rain in the"


class Speculation(CommandTest):
    def large(self):
        return model("twelve-layers", layers=12)

    def test_the_reply_is_the_same_whoever_guesses(self):
        for more in ([], ["--temperature", 0.8, "--seed", 5], ["--stop", "e "], ["--context", 90]):
            words = [REPEATS, "--raw", "--no-save", *more]
            plain = self.ask(*words, "--speculate", "off", tokens=60)
            self.assertEqual(plain["guessed_tokens"], 0)
            for how in ("auto", "lookup", model(), model("another", seed=2)):
                reply = self.ask(*words, "--speculate", how, tokens=60)
                for key in ("ids", "text", "stop"):
                    self.assertEqual(reply[key], plain[key], (how, more))
                self.assertEqual(reply["passes"] + reply["accepted_tokens"], plain["passes"])
            self.assertGreater(reply["guessed_tokens"], 0)

    def test_a_resumed_chat_and_its_trace_know_nothing_of_guesses(self):
        results = []
        for how in ("off", model()):
            trace = self.home / f"{len(results)}.jsonl"
            words = ["--speculate", how, "--sparsity", "safe", "--trace", trace]
            first = self.ask(REPEATS, *words, tokens=21)
            second = self.ask("And then?", "-c", *words, tokens=21)
            lines = [json.loads(line) for line in trace.read_text().splitlines()]
            traced = [line for line in lines if "model" not in line]
            self.assertGreater(len(traced), 10)
            results.append((first["ids"], second["ids"], second["cached_tokens"], traced))
            shutil.rmtree(self.cache / "contexts")
        self.assertEqual(*results)

    def test_auto_takes_a_much_smaller_model_on_disk_with_the_same_vocabulary(self):
        def notices():
            return self.hearth("ask", "-m", self.large(), "--weights", "f16", "-n", 2, "Hi")[1]

        self.hearth("ask", "-m", ROOT / "tests/fixtures/trained-opt", "-n", 1, "Hi")
        self.assertNotIn("(q4)", notices())
        self.ask("Hi")
        self.assertIn("Preparing tiny (q4)", notices())

    def test_auto_takes_the_models_own_multi_token_layer(self):
        path = ROOT / "tests/fixtures/multi-token/trained.gguf"
        words = ["ask", "-m", path, "--raw", "--no-save", "--temperature", 0, "-n", 8, "Return a"]
        plain, lookup, *own = (
            self.json(*words, "--speculate", how) for how in ("off", "lookup", "mtp", "auto")
        )
        self.assertEqual(lookup["accepted_tokens"], 0)  # nothing repeats so soon
        for reply in own:
            self.assertEqual(reply["ids"], plain["ids"])
            self.assertGreater(reply["guessed_tokens"], lookup["guessed_tokens"])

    def test_one_that_cannot_serve_is_refused_with_the_cause(self):
        def refusal(how, *more):
            return self.refusal("ask", "-m", model(), "--speculate", how, "Hi", *more)

        self.assertIn("vocabularies differ", refusal(ROOT / "tests/fixtures/trained-opt"))
        self.assertIn("no multi-token layer", refusal("mtp"))
        needed = self.json("plan", model(), "--context", 64)["ram_bytes"]
        tight = ["--context", 64, "--ram", needed + 100_000]
        self.assertIn("does not fit beside", refusal(self.large(), *tight))

    def test_bench_guesses_only_when_asked(self):
        words = ["bench", "-m", model(), "--prompt", 0, "--generate", 400, "--sparsity", "off"]
        self.assertEqual(self.json(*words)["passes"], 400)
        self.assertLess(self.json(*words, "--speculate", "lookup")["passes"], 400)
