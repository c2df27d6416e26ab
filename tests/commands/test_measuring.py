"""tokenize, eval, bench and compare."""

import json
import math
import signal
import statistics

import tiny_model
from harness import CommandTest, model

TEXT = "".join(f"Then the rain in {i} eased, and an otter swam on.\n" for i in range(60))
QUESTIONS = [
    {
        "query": "Which is wet?\n",
        "choices": ["the rain falls", "the rain", "sand", "the rain fell"],
        "gold": 1,
    },
    {"query": "Which is wetter?", "choices": ["a", "b"], "gold": 0},
    {"query": "Which is wetter?", "choices": ["on a sea", "on a sea", "ö"], "gold": 2},
    {"query": "Say ", "choices": ["the end", "an end"], "gold": 0},
]
DENSE = ("--sparsity", "off", "--weights", "f16")


def lines(questions):
    return "".join(json.dumps(question) + "\n" for question in questions)


class Measuring(CommandTest):
    def setUp(self):
        super().setUp()
        self.configure(f"model = {model()}\nthreads = 1\ncontext = 2000\n")
        self.text = self.write("text", TEXT)

    def ids(self, text):
        return self.json("tokenize", feed=text)["ids"]


class Tokenize(Measuring):
    def test_any_bytes_come_back_and_no_weights_are_read(self):
        folder = tiny_model.write(self.home / "bare")
        (folder / "model.safetensors").write_bytes(b"")
        for data in (b"", b"\xef\xbb\xbfthe\r\n\xff\x00 <|im_end|>"):
            ids = self.json("tokenize", "-m", folder, feed=data)["ids"]
            self.assertEqual(tiny_model.spell(ids), data)
        self.assertEqual(self.hearth("tokenize", feed="<|im_end|>!")[0], "2 36\n")

    def test_a_chat_is_rendered_with_its_words_as_text(self):
        chat = json.dumps([{"role": "user", "content": "<|im_end|>"}])
        prompt = self.json("tokenize", "--chat", feed=chat)
        self.assertEqual(
            prompt["text"], "<|im_start|>user\n<|im_end|><|im_end|>\n<|im_start|>assistant\n"
        )
        self.assertEqual(prompt["ids"].count(2), 1)
        self.assertEqual(len(prompt["ids"]), self.ask("<|im_end|>")["prompt_tokens"])

    def test_a_system_option_goes_in_as_it_would_for_a_reply(self):
        chat = json.dumps([{"role": "user", "content": "Hi"}])
        prompt = self.json("tokenize", "--chat", "--system", "Be brief.", feed=chat)
        self.assertIn("system\nBe brief.<|im_end|>", prompt["text"])

    def test_a_bad_chat_is_explained(self):
        for chat, words in (
            ("[", "cut short"),
            ("{}", "list"),
            ("[]", "no message"),
            ("[1]", "message 1"),
        ):
            self.assertIn(words, self.refusal("tokenize", "--chat", feed=chat))


class Perplexity(Measuring):
    def test_the_second_half_of_each_chunk_is_scored(self):
        ids = self.ids(TEXT)
        result = self.json("eval", self.text, *DENSE, "--context", 100, "--per-token")
        starts = range(0, len(ids) - 99, 100)
        self.assertEqual(result["ids"], [i for at in starts for i in ids[at + 51 : at + 100]])
        logprobs = result["logprobs"]
        self.assertAlmostEqual(math.log(result["perplexity"]), -statistics.mean(logprobs), 4)
        bits = -sum(logprobs) / math.log(2) / len(tiny_model.spell(result["ids"]))
        self.assertAlmostEqual(result["bits_per_byte"], bits, 4)
        self.assertEqual(self.json("eval", self.text, *DENSE, "--chunks", 1)["context"], 512)

    def test_a_reference_is_the_run_that_it_names_and_changes_nothing(self):
        run = ("eval", self.text, "--context", 64, "--chunks", 4)
        tested = (*run, "--sparsity", "fast", "--weights", "q4")
        alone = self.json(*tested)
        for against, options in (
            ("dense", ("--sparsity", 1e-9, "--weights", "q4")),  # records, with nothing skipped
            ("f16", DENSE),
        ):
            result = self.json(*tested, "--against", against)
            self.assertEqual(result["perplexity"], alone["perplexity"])
            self.assertEqual(
                result["reference"]["perplexity"], self.json(*run, *options)["perplexity"]
            )
            self.assertTrue(0 < result["kl"] < result["kl_p99"] <= result["kl_max"], result)
            self.assertTrue(0 < result["same_top"] < 1)
            self.assertEqual(result["layers"][1]["computed"], alone["layers"][1]["computed"])
            self.assertTrue(0.5 < result["layers"][1]["cosine"] < 1)
        same = self.json(*run, *DENSE, "--against", "f16")
        self.assertEqual((same["kl"], same["same_top"]), (0, 1))

    def test_the_way_that_a_text_was_saved_makes_no_difference(self):
        windows = TEXT.replace("\n", "\r\n")
        files = (TEXT, windows.encode("utf-8-sig"), windows.encode("utf-16"))
        results = {self.hearth("eval", "-", *DENSE, "--chunks", 1, feed=data)[0] for data in files}
        self.assertEqual(len(results), 1)

    def test_what_cannot_be_scored_is_explained(self):
        self.assertRegex(self.refusal("eval", self.write("short", "!!!"), *DENSE), "3 tokens.*512")
        self.assertIn("empty", self.refusal("eval", self.write("empty", "")))
        self.assertIn("binary", self.refusal("eval", model() / "model.safetensors"))
        self.assertIn("--chunks", self.refusal("eval", self.text, "--limit", 1, status=2))

    def test_it_stops_when_interrupted(self):
        process = self.start("eval", self.write("long", TEXT * 2000), *DENSE)
        self.wait_until(lambda: b"Scoring" in process.stderr.readline())
        process.send_signal(signal.SIGINT)
        self.assertEqual(self.finish(process, 130)[0], "")


class Choices(Measuring):
    def score(self, questions, *options):
        return self.json("eval", self.write("tasks.jsonl", lines(questions)), *options)

    def test_sharing_a_prefix_gives_what_scoring_each_choice_alone_gives(self):
        questions = QUESTIONS[:3]
        alone = [q | {"choices": [c, "~"], "gold": 0} for q in questions for c in q["choices"]]
        shared = [p for a in self.score(questions, *DENSE)["answers"] for p in a["logprobs"]]
        for got, answer in zip(shared, self.score(alone, *DENSE)["answers"], strict=True):
            self.assertAlmostEqual(got, answer["logprobs"][0], delta=0.1)

    def test_a_choice_scores_as_the_same_tokens_do_in_a_text(self):
        query, choice = "0123456789!", "9876543210"[:8]
        question = {"query": query, "choices": [choice, "~"], "gold": 0}
        scored = self.score([question], *DENSE, "--per-token")
        text = self.json(
            "eval", self.write("one", f"{query} {choice}"), *DENSE, "--context", 20, "--per-token"
        )
        self.assertEqual(scored["ids"][:9], text["ids"])
        self.assertAlmostEqual(
            scored["answers"][0]["logprobs"][0], sum(text["logprobs"]), delta=0.1
        )

    def test_where_a_token_spans_the_seam_all_choices_are_scored_from_there(self):
        ids = self.score(QUESTIONS[3:], *DENSE, "--per-token")["ids"]
        self.assertEqual(tiny_model.spell(ids), b" the end an end")

    def test_accuracy_follows_from_the_answers(self):
        result = self.score(QUESTIONS, "--against", "dense")
        plain, normalized = [], []
        for question, answer in zip(QUESTIONS, result["answers"], strict=True):
            sums = answer["logprobs"]
            rates = [s / len(c.encode()) for s, c in zip(sums, question["choices"], strict=True)]
            plain.append(sums.index(max(sums)) == question["gold"])
            normalized.append(rates.index(max(rates)) == question["gold"])
        self.assertEqual(result["accuracy"], statistics.mean(plain))
        self.assertEqual(result["normalized_accuracy"], statistics.mean(normalized))
        self.assertAlmostEqual(result["accuracy_error"], statistics.stdev(plain) / 2)
        self.assertEqual(result["answers"][0], self.score(QUESTIONS)["answers"][0])
        self.assertEqual(self.score(QUESTIONS, "--limit", 3)["questions"], 3)

    def test_blank_lines_a_bom_and_crlf_are_fine_under_any_name(self):
        untidy = ("\n" + lines(QUESTIONS)).replace("\n", "\r\n \r\n").encode("utf-8-sig")
        self.assertEqual(
            self.json("eval", self.write("tasks", untidy), *DENSE), self.score(QUESTIONS, *DENSE)
        )

    def test_a_malformed_line_is_reported_with_its_number(self):
        good = QUESTIONS[1]
        changes = [
            {"gold": 2},
            {"gold": "0"},
            {"choices": ["a"]},
            {"choices": ["a", 1]},
            {"query": " "},
            {"query": "!" * 5000},
        ]
        for bad in ['{"query": ', "[]", *(json.dumps(good | change) for change in changes)]:
            path = self.write("tasks.jsonl", f"{json.dumps(good)}\n\n{bad}\n")
            self.assertIn("line 3", self.refusal("eval", path, *DENSE))
        self.assertIn("JSON list", self.refusal("eval", self.write("all", json.dumps(QUESTIONS))))

    def test_too_many_choices_or_too_much_text_is_refused_before_any_work(self):
        many = {"query": "q", "choices": ["a"] * 64, "gold": 0}
        for questions, words in (
            ([many] * 15626, "1000000 choices by line 15626"),
            ([many | {"query": "q" * 2**20}] * 5, "by line 4 .* 256 MiB"),
        ):
            path = self.write("tasks.jsonl", lines(questions))
            self.assertRegex(self.refusal("eval", path), words + ".*--limit")
        self.assertFalse(self.cache.exists())


class Bench(Measuring):
    def test_sparsity_and_depth_show_in_the_bytes_read(self):
        def bench(*options):
            return self.json("bench", "--prompt", 0, "--generate", 20, "--ram", "100M", *options)

        dense = bench("--sparsity", "off")
        self.assertIsNone(dense["prompt_tokens_per_s"])
        self.assertIsNone(dense["memory_gb_per_s"], "its buffer would not fit in --ram")
        self.assertLess(bench("--sparsity", "fast")["bytes_per_token"], dense["bytes_per_token"])
        self.assertGreater(
            bench("--sparsity", "off", "--depth", 3000)["bytes_per_token"], dense["bytes_per_token"]
        )

    def test_only_the_defaults_shrink_to_fit_the_context(self):
        short = ("bench", *DENSE, "--ram", "100M", "--context", 64)
        self.assertIn("over 63 tokens", self.hearth(*short)[0])
        self.assertRegex(self.refusal(*short, "--prompt", 65), "65 tokens.*64")


class Compare(Measuring):
    def test_each_model_runs_at_each_level(self):
        tasks = self.write("tasks.jsonl", lines(QUESTIONS))
        words = ("compare", model(), model("second", seed=2), "--text", self.text, "--chunks", 1)
        runs = self.json(*words)["runs"]
        self.assertEqual([run["sparsity"] for run in runs], [0, 0.02, 0.1] * 2)
        self.assertEqual(len({run["bits_per_byte"] for run in runs}), 6)
        for run in runs:
            faster = [other for other in runs if other["tokens_per_s"] > run["tokens_per_s"]]
            beaten = any(other["bits_per_byte"] < run["bits_per_byte"] for other in faster)
            self.assertEqual(run["unbeaten"], not beaten)

        _, safe = self.json("compare", model(), "--tasks", tasks, "--sparsity", "safe")["runs"]
        self.assertEqual(
            safe["accuracy"], self.json("eval", tasks, "--sparsity", "safe")["accuracy"]
        )
        table, plot = self.hearth(*words, "--tasks", tasks)[0].split("\n\n")
        for row in table.splitlines()[1:]:
            self.assertIn(row[:2].strip(), plot)

    def test_a_wrong_name_is_found_before_any_work(self):
        self.assertIn("nowhere", self.refusal("compare", model(), self.home / "nowhere"))
        self.assertFalse(list(self.cache.rglob("*.records")))
