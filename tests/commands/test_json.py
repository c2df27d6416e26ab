"""The keys that --json promises, for every command."""

import json

from harness import CommandTest, model
from test_loading import PROSE

PLACES = ("gpu_neurons", "cpu_neurons", "disk_neurons")
SHARES = ("computed", "firing", "recall", "precision")


class Keys(CommandTest):
    def check(self, keys, *words, **options):
        result = self.json(*words, **options)
        self.assertLessEqual(set(keys.split()), set(result), words)
        return result

    def check_layers(self, result, *keys):
        self.assertEqual(len(result["layers"]), 2)
        for layer in result["layers"]:
            self.assertEqual(sum(layer[place] for place in PLACES), 128)
            self.assertLessEqual({"selector", "predictor_width"}, set(layer))
            for key in keys:
                self.assertTrue(0 <= layer[key] <= 1, layer)

    def test_commands_that_run_a_model(self):
        self.configure(f"model = {model()}")
        self.check("model weights pack_bytes corpus safe fast layers", "prepare")
        self.check_layers(self.check("layers", "inspect"), "firing")

        speeds = "prompt_tokens_per_s tokens_per_s layers"
        keys = f"text ids stop chat_id prompt_tokens cached_tokens {speeds}"
        self.check_layers(self.check(keys, "ask", "Hi", "-n", 100), *SHARES)
        keys = f"bytes_per_token memory_gb_per_s {speeds}"
        self.check_layers(self.check(keys, "bench", "--prompt", 16, "--generate", 99), *SHARES)
        keys = "vram_bytes ram_bytes predicted_tokens_per_s layers"
        self.check_layers(self.check(keys, "plan", "--machine", "pc-low"))

        text = ["eval", self.write("text", PROSE), "--context", 64, "--chunks", 2]
        self.check_layers(self.check("perplexity layers", *text), *SHARES)
        self.check("perplexity kl kl_p99 same_top", *text, "--against", "dense")
        scored = self.check("ids logprobs", *text, "--per-token")
        self.assertEqual(len(scored["ids"]), len(scored["logprobs"]))
        task = {"query": "Which?", "choices": ["this", "that"], "gold": 0}
        self.check("accuracy layers", "eval", self.write("tasks.jsonl", json.dumps(task)))

    def test_what_was_not_measured_is_null(self):
        reply = self.ask("Hi", tokens=1)
        self.assertIsNone(reply["tokens_per_s"])
        self.assertEqual([reply["layers"][0][share] for share in SHARES], [None] * 4)

    def test_what_fires_is_unknown_until_profiled_and_then_needs_no_sparsity(self):
        def first_layer(level):
            return self.ask("Hi", "--sparsity", level, "--temperature", 0, tokens=2)["layers"][0]

        draft = first_layer("off")
        self.assertEqual([draft["computed"], draft["firing"], draft["precision"]], [1, None, None])
        self.hearth("prepare", model())
        dense = first_layer("off")
        self.assertEqual(dense["computed"], 1)
        self.assertTrue(0 < dense["firing"] < 0.9, dense)

    def test_tokenize(self):
        self.check("ids", "tokenize", "-m", model(), feed="Hi")
        turns = json.dumps([{"role": "user", "content": "Hi"}])
        self.check("text ids", "tokenize", "-m", model(), "--chat", feed=turns)

    def test_chats_and_models(self):
        ids = [self.ask(prompt)["chat_id"] for prompt in ("Apples", "Pears")]
        self.assertLess(*ids)
        listed = self.check("chats", "chats", "list")["chats"]
        self.assertEqual({(c["id"], c["title"]) for c in listed}, {(1, "Apples"), (2, "Pears")})
        [found] = self.check("chats", "chats", "search", "Pears")["chats"]
        self.assertEqual((found["id"], found["title"]), (2, "Pears"))
        shown = self.check("messages", "chats", "show", 1)["messages"][0]
        self.assertEqual((shown["role"], shown["content"]), ("user", "Apples"))
        self.check("models", "models")
