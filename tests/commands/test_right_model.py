"""Nothing that changes a model's answers is ignored, and its name means what people mean by it."""

import hashlib
import json
import shutil

import gguf_model
import test_hub
import tiny_model
from harness import ROOT, CommandTest, model
from test_hub import NAME, WEIGHTS

ADAPTER = {"general.type": "adapter", "adapter.type": "lora"}
QUESTION = [{"role": "user", "content": "Hi"}]


class LocalFiles(CommandTest):
    def test_an_adapter_is_refused_with_the_remedy(self):
        beside = shutil.copytree(model(), self.home / "beside")
        self.write("beside/adapter_config.json", "{}")
        self.ask("Hi", using=beside)
        self.write("beside/adapter_model.safetensors", "")
        alone = self.write("alone/adapter_model.safetensors", "")
        for path in beside, alone, alone.parent, self.write("a.gguf", gguf_model.build(ADAPTER)):
            self.assertRegex(self.refusal("ask", "-m", path, "Hi"), "an adapter.*merge it")

    def test_only_an_option_overrules_the_activation(self):
        def scores(name, *words, keys=None):
            path = self.write(name, gguf_model.build(keys))
            text = self.write("text", "the answer is in the rest of the sentence " * 30)
            return self.json("eval", text, "-m", path, "--sparsity=off", *words)["perplexity"]

        usual, relu = scores("a.gguf"), scores("b.gguf", "--activation", "relu")
        self.assertNotEqual(relu, usual)
        self.assertEqual(scores("prosparse.gguf"), usual)
        self.assertEqual(scores("c.gguf", keys={"general.name": "ReluLLaMA 7B"}), relu)

    def test_a_token_that_only_the_settings_list_is_one_token(self):
        own = shutil.copytree(model(), self.home / "own")
        first = len(tiny_model.TOKENS)
        self.write("own/added_tokens.json", json.dumps({"<a>": first}))
        self.assertEqual(self.json("tokenize", "-m", own, feed="<a>")["ids"], [first])
        listed = {first: {"content": "<a>"}, first + 1: {"content": "<b>", "special": True}}
        self.write("own/tokenizer_config.json", json.dumps({"added_tokens_decoder": listed}))
        self.assertEqual(self.json("tokenize", "-m", own, feed="<b><a>")["ids"], [first + 1, first])

    def test_markers_that_a_converter_left_as_normal_pieces_are_tokens(self):
        first = len(tiny_model.TOKENS)
        source = "{% for m in messages %}{{ m.content }}<over>{% endfor %}<think>"
        tokens = [*tiny_model.TOKENS, "<over>", "<think>"]
        keys = {"tokenizer.ggml.tokens": tokens, "tokenizer.chat_template": source}
        words = ("tokenize", "--chat", "-m", self.write("a.gguf", gguf_model.build(keys)))
        ids = self.json(*words, feed=json.dumps(QUESTION))["ids"]
        self.assertEqual(ids[2:], [first, first + 1])

    def test_a_request_with_tools_is_rendered(self):
        source = (
            "{{ tools[0].function.name }}<tool_call>{% for m in messages %}{{ m.content }}"
            "{% for c in m.tool_calls or [] %}{{ c.function.arguments.n }}{% endfor %}{% endfor %}"
        )
        call = {"function": {"name": "add", "arguments": '{"n": 7}'}}
        request = {
            "tools": [{"type": "function", "function": {"name": "add"}}],
            "messages": [*QUESTION, {"role": "assistant", "content": None, "tool_calls": [call]}],
        }
        words = ("tokenize", "--chat", "-m", model(), "--template", self.write("t", source))
        self.assertEqual(self.json(*words, feed=json.dumps(request))["text"], "add<tool_call>Hi7")

    def test_preparing_needs_no_template(self):
        own = shutil.copytree(model(), self.home / "own")
        self.write("own/chat_template.jinja", b"\xff\x00\x01")
        self.assertIn("--template", self.refusal("ask", "-m", own, "Hi"))
        self.configure("template = /no/such/file\n")
        self.hearth("prepare", own, "--sparsity", "off")


class Ollama(CommandTest):
    def install(self, keys=None, **layers):
        self.env["OLLAMA_MODELS"] = str(self.home / "ollama")
        listed = []
        for kind, data in ({"model": gguf_model.build(keys)} | layers).items():
            data = data if isinstance(data, bytes) else json.dumps(data).encode()
            digest = hashlib.sha256(data).hexdigest()
            self.write(f"ollama/blobs/sha256-{digest}", data)
            listed += [{"mediaType": f"application/vnd.ollama.image.{kind}", "digest": digest}]
        manifest = json.dumps({"layers": listed})
        self.write("ollama/manifests/registry.ollama.ai/library/mine/latest", manifest)

    def prompt(self, *words, chat=QUESTION):
        words = ("tokenize", "--chat", "-m", "ollama:mine", *words)
        return self.json(*words, feed=json.dumps(chat))["text"]

    def reply(self, *words):
        return self.hearth("ask", "-m", "ollama:mine", "-n", 24, *words, "Hi")

    def test_an_adapter_is_refused(self):
        self.install(adapter=b"GGUF")
        self.assertRegex(self.refusal("ask", "-m", "ollama:mine", "Hi"), "an adapter.*merge it")

    def test_the_system_prompt_and_messages_come_first_unless_the_user_has_a_prompt(self):
        shown = [{"role": "user", "content": "A?"}, {"role": "assistant", "content": "B."}]
        self.install(system=b"Be Mario.", messages=shown)
        self.assertRegex(self.prompt(), r"(?s)^<\|im_start\|>system\nBe Mario\..*A\?.*B\..*Hi")
        self.assertRegex(self.prompt("--system", "Be Luigi."), r"(?s)^[^M]*Luigi[^M]*A\?[^M]*$")

    def test_sampling_and_stops_apply_and_the_rest_is_named(self):
        self.install()
        greedy = self.reply("--temperature", 0)[0]
        self.install(params={"temperature": 2, "top_k": 1, "mirostat": 2, "num_gpu": 1})
        output, notices = self.reply()
        self.assertEqual(output, greedy)
        self.assertRegex(notices, "does not apply.*: mirostat.")
        self.assertNotEqual(self.reply("--top-k", 0, "--seed", 1)[0], greedy)
        stop = greedy[5:8]
        self.install(params={"temperature": 0, "stop": ["<|im_start|>", stop]})
        self.assertEqual(self.reply()[0].strip(), greedy[: greedy.index(stop)])

    def test_its_template_serves_a_gguf_that_has_none(self):
        go = b'{{ if .System }}"{{ .System }}"\n{{ end }} \n{{- .Prompt }}> {{ .Response }};\n'
        self.install({"tokenizer.chat_template": None}, template=go, system=b"S")
        chat = [*QUESTION, {"role": "assistant", "content": "Yes"}, *QUESTION]
        self.assertEqual(self.prompt(chat=chat), '"S"\nHi> Yes;\nHi> ')


class Hub(test_hub.HubTest):
    def setUp(self):
        super().setUp()
        self.env["TMPDIR"] = str(self.write("tmp/other", "").parent)

    def publish(self, *arguments, **options):
        data = gguf_model.build(*arguments, **options)
        self.hub.repositories["owner/one"] = {"m-Q4_K_M.gguf": data}
        self.hub.sent_bytes = 0
        return data

    def assert_nothing_is_left(self):
        self.assertEqual(self.downloaded(), {})
        self.assertEqual(self.json("models")["models"], [])
        self.assertEqual([path.name for path in (self.home / "tmp").iterdir()], ["other"])

    def test_a_folder_that_cannot_run_is_refused_from_its_config(self):
        config = json.loads(self.files["config.json"])
        for change, words in (
            ({"model_type": "rwkv9"}, "rwkv9"),
            ({"quantization_config": {"quant_method": "awq"}}, "quantization_config"),
        ):
            self.files["config.json"] = json.dumps(config | change).encode()
            self.assertRegex(self.refusal(*self.pull_words()), f"{NAME}/config.json.*{words}")
        self.assertNotIn(WEIGHTS, self.hub.fetched())
        self.assert_nothing_is_left()

    def test_a_gguf_that_cannot_run_is_refused_from_its_header(self):
        for options, words in (
            ({"keys": {"general.architecture": "rwkv9"}}, "rwkv9"),
            ({"keys": {"tokenizer.ggml.pre": "unheard"}}, "unheard"),
            ({"keys": ADAPTER}, "an adapter"),
            ({"types": {"blk.1.ffn_up.weight": 99}}, "number 99"),
        ):
            data = self.publish(**options)
            message = self.refusal(*self.pull_words("owner/one"))
            self.assertRegex(message, f"owner/one/m-Q4_K_M.gguf.*{words}")
            self.assertLess(self.hub.sent_bytes, len(data) / 4)
        self.assert_nothing_is_left()

    def test_a_gguf_is_planned_and_tokenized_from_a_header_of_any_length(self):
        more = {"rope_freqs.weight": ([8], [1.0] * 8)}
        data = self.publish({"general.description": "x" * 100_000}, more)
        words = ("--machine", "pc-low", "--sparsity", "off")
        planned = self.json("plan", "owner/one:Q4_K_M", *words)
        self.assertLess(self.hub.sent_bytes, len(data) * 0.6)
        for self.hub.ignores_range in (False, True):
            self.assertEqual(self.json("tokenize", "-m", "owner/one", feed="the")["ids"], [260])
        self.assert_nothing_is_left()
        self.hearth(*self.pull_words("owner/one"))
        self.assertEqual(self.downloaded(), {"m-Q4_K_M.gguf": data})
        self.assertEqual(planned["layers"], self.json("plan", "owner/one", *words)["layers"])

    def test_a_repositorys_quantisations_are_set_side_by_side(self):
        data = self.publish()
        self.hub.repositories["owner/one"]["m-Q8_0.gguf"] = data * 2
        words = ("plan", "owner/one", "--machine", "pc-low", "--vram", 0, "--context", 2)
        plan = self.json(*words)
        small, large = plan["quantisations"]
        self.assertEqual(
            [small["tag"], large["tag"], large["bytes"]], ["Q4_K_M", "Q8_0", 2 * len(data)]
        )
        self.assertEqual(small["predicted_tokens_per_s"], plan["predicted_tokens_per_s"])
        self.assertAlmostEqual(
            large["predicted_tokens_per_s"] / plan["predicted_tokens_per_s"], 0.5, 1
        )
        self.assertEqual(self.hub.fetched(), {"m-Q4_K_M.gguf"})
        self.assertRegex(self.hearth(*words)[0], r"Q4_K_M\n.* Q8_0\n")

    def test_every_part_of_a_split_model_is_inspected_and_fetched(self):
        fixtures = (ROOT / "tests/fixtures/families").glob("llama-split-*")
        parts = self.hub.repositories["owner/split"] = {p.name: p.read_bytes() for p in fixtures}
        self.assertIn("tokenizer", self.refusal(*self.pull_words("owner/split")))
        self.assertEqual(self.hub.fetched(), set(parts))

    def test_an_adapter_is_refused_alone_or_beside_the_weights(self):
        self.hub.repositories["owner/lora"] = {"adapter_model.safetensors": b"1"}
        self.files["adapter_model.bin"] = b"1"
        for name in "owner/lora", NAME:
            self.assertRegex(self.refusal(*self.pull_words(name)), "an adapter.*merge")
        self.assertEqual(self.hub.fetched(), set())

    def test_addresses_name_what_their_pages_show(self):
        data = gguf_model.build()
        files = {"m-Q4_K_M.gguf": data, "x y.gguf": data, "Q8_0/m.gguf": data, "m.gguf": data}
        self.hub.repositories["o/r"] = files
        site = "https://huggingface.co/o/r"
        for name, revision, file in (
            (f"{site}/blob/main/m.gguf", "main", "m.gguf"),
            (f"{site}/resolve/v2/Q8_0/m.gguf?download=true", "v2", "Q8_0/m.gguf"),
            (f"{site}?show_file_info=x%20y.gguf", "main", "x y.gguf"),
            (f"{site}/tree/main", "main", "m-Q4_K_M.gguf"),
            (f"{site}/tree/main/Q8_0", "main", "Q8_0/m.gguf"),
            (f"{site}/blob/main/README.md", "main", "m-Q4_K_M.gguf"),
            ("hf://o/r", "main", "m-Q4_K_M.gguf"),
            ("hf://o/r@v2/m.gguf", "v2", "m.gguf"),
            ("o/r/", "main", "m-Q4_K_M.gguf"),
            ("o/r@refs/pr/1:Q8_0", "refs%2Fpr%2F1", "Q8_0/m.gguf"),
            ("hf.co/o/r:latest", "main", "m-Q4_K_M.gguf"),
        ):
            self.hub.requests.clear()
            self.hearth("tokenize", "-m", name, feed="a")
            self.assertIn(f"/o/r/tree/{revision}?", self.hub.requests[0][0], name)
            self.assertEqual(self.hub.fetched(), {file}, name)

    def test_each_revision_is_a_model_with_one_name(self):
        for name in f"{NAME}@main", f"hf.co/{NAME}/tree/v2", f"{NAME}@v2", NAME:
            self.hearth(*self.pull_words(name))
        self.assertEqual([m["name"] for m in self.json("models")["models"]], [NAME, f"{NAME}@v2"])

    def test_an_expired_token_does_not_block_a_public_model(self):
        self.hub.expired = "hf_old"
        self.write(".cache/huggingface/token", "hf_old\n")
        self.assertRegex(self.refusal(*self.pull_words("owner/own")), "refused your token.*login")
        self.hearth(*self.pull_words())
        self.assertEqual(self.downloaded(), self.files)
