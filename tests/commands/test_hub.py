"""Downloads, against a mock of the hub."""

import json
import signal
import socket
import threading

from harness import CommandTest, model
from mock_hub import COMMIT, MockHub, files_of

NAME = "owner/tiny"
WEIGHTS = "model.safetensors"


class HubTest(CommandTest):
    def setUp(self):
        super().setUp()
        self.hub = MockHub()
        self.addCleanup(self.hub.close)
        self.files = self.hub.repositories[NAME] = files_of(model())
        self.env |= {"HF_HUB_OFFLINE": "0", "HF_ENDPOINT": self.hub.url + "/"}
        self.env["OLLAMA_MODELS"] = str(self.home / "ollama")

    def pull_words(self, name=NAME):
        return "pull", name, "--sparsity", "off"

    def downloaded(self):
        """What lies in the models' source folders, by name."""
        return {
            str(path.relative_to(source)): path.read_bytes()
            for source in self.cache.glob("models/*/source")
            for path in source.rglob("*")
            if path.is_file()
        }


class Downloads(HubTest):
    def pull(self, name=NAME):
        self.hearth(*self.pull_words(name))

    def refused(self, name=NAME):
        return self.refusal(*self.pull_words(name))

    def ranges(self):
        return [headers["Range"] for _, headers in self.hub.storage_requests]

    def test_takes_the_model_but_no_spare_copies_and_then_needs_no_network(self):
        wanted = dict(self.files)
        for spare in (
            "pytorch_model.bin",
            "consolidated.safetensors",
            "original/model.safetensors",
        ):
            self.files[spare] = b"spare"
        self.pull()
        self.assertEqual(self.downloaded(), wanted)
        resolves = [path for path, _ in self.hub.requests if path.startswith(f"/{NAME}/resolve")]
        self.assertEqual(
            [COMMIT in path for path in resolves], [False] + [True] * (len(wanted) - 1)
        )
        self.hub.requests.clear()
        self.assertEqual(self.ask("Hi", using="OWNER/Tiny")["ids"], self.ask("Hi")["ids"])
        self.assertEqual(self.hub.requests, [])

    def test_tokenizing_fetches_no_weights(self):
        self.hearth("tokenize", "-m", NAME, feed="the")
        self.assertEqual(self.hub.fetched(), set(self.files) - {WEIGHTS})

    def test_a_dropped_download_resumes_where_it_stopped(self):
        self.hub.drops = [0.6]
        self.pull()
        size = len(self.files[WEIGHTS])
        self.assertEqual(self.ranges(), [None, f"bytes={int(size * 0.6)}-{size - 1}"])
        self.assertEqual(self.downloaded(), self.files)

    def test_a_server_that_ignores_ranges_starts_again(self):
        self.hub.drops, self.hub.ignores_range = [0.6], True
        self.pull()
        self.assertEqual(self.downloaded(), self.files)

    def interrupt_half_way(self):
        self.hub.drops = [0.5]
        process = self.start(*self.pull_words())
        self.wait_until(lambda: not self.hub.drops)
        self.hub.holding = threading.Event()
        self.wait_until(lambda: any(p.stat().st_size for p in self.unfinished()))
        process.send_signal(signal.SIGINT)
        self.finish(process, 130)
        self.hub.holding.set()

    def unfinished(self):
        return list(self.cache.glob("models/*/unfinished/*"))

    def test_an_interrupted_download_is_listed_as_such_and_resumed_by_the_next_run(self):
        self.interrupt_half_way()
        self.assertEqual([m["complete"] for m in self.json("models")["models"]], [False])
        self.pull()
        self.assertRegex(self.ranges()[-1], r"bytes=[1-9]")
        self.assertEqual((self.downloaded(), self.unfinished()), (self.files, []))

    def test_half_of_an_older_file_does_not_spoil_the_new_one(self):
        self.interrupt_half_way()
        self.unfinished()[0].write_bytes(b"x" * 1000)
        self.pull()
        self.assertEqual(self.downloaded(), self.files)

    def test_a_wrong_hash_is_refused_even_if_only_the_redirect_tells_it(self):
        self.hub.corrupts = True
        for self.hub.hides_hashes in (False, True):
            self.assertIn("hash is wrong", self.refused())
            self.assertNotIn(WEIGHTS, self.downloaded())
        self.hub.corrupts = False
        self.pull()

    def test_a_file_cut_later_is_fetched_again_alone(self):
        self.pull()
        next(self.cache.glob("models/*/source/tokenizer.json")).write_text("{")
        self.hub.requests.clear()
        self.pull()
        self.assertEqual(self.hub.fetched(), {"tokenizer.json"})

    def test_several_at_once_download_once(self):
        for process in [self.start(*self.pull_words()) for _ in range(4)]:
            self.finish(process)
        self.assertEqual(len(self.hub.storage_requests), 1)

    def test_a_model_cannot_be_removed_while_it_downloads(self):
        self.hub.holding = threading.Event()
        process = self.start(*self.pull_words())
        self.wait_until(lambda: self.hub.storage_requests)
        self.assertIn("being downloaded", self.refusal("models", "rm", NAME))
        self.hub.holding.set()
        self.finish(process)

    def test_a_mistyped_name_leaves_nothing_behind(self):
        self.assertRegex(self.refused("owner/tinny"), "no model owner/tinny: check the spelling")
        self.assertFalse((self.cache / "models").exists())

    def test_a_gated_model_says_what_to_do_and_never_shows_the_token(self):
        self.hub.gated[NAME] = "hf_right"
        self.assertRegex(self.refused(), "gated.*set HF_TOKEN.*Not on the list")
        self.env["HF_TOKEN"] = "hf_wrong"
        message = self.refused()
        self.assertIn("gated", message)
        self.assertNotIn("hf_wrong", message)

    def test_the_token_follows_a_rename_but_goes_to_no_other_host(self):
        self.hub.gated[NAME], self.hub.renamed["old/name"] = "hf_right", NAME
        self.hub.next_page_host = self.hub.storage_url
        self.write(".cache/huggingface/token", "hf_right\r\n")
        self.pull("old/name")
        self.assertGreater(len(self.hub.storage_requests), 1)
        for _, headers in self.hub.storage_requests:
            self.assertNotIn("hf_right", str(headers))
        for path in self.cache.rglob("*"):
            self.assertFalse(path.is_file() and b"hf_right" in path.read_bytes(), path)

    def test_a_busy_hub_is_waited_for_unless_the_wait_is_long(self):
        self.hub.refusals = [(429, {"RateLimit": '"api";r=0;t=3600'})]
        self.assertIn("limiting your requests", self.refused())
        self.hub.refusals = [(429, {"RateLimit": '"api";r=0;t=0'}), (503, {})]
        self.pull()

    def test_a_login_page_is_not_taken_for_the_hub(self):
        self.hub.refusals = [(200, {})]
        self.assertIn("did not answer with a list of files", self.refused())

    def test_no_network_and_offline_mode_are_named(self):
        with socket.socket() as deaf:
            deaf.bind(("127.0.0.1", 0))
            self.env["HF_ENDPOINT"] = f"http://127.0.0.1:{deaf.getsockname()[1]}"
            self.assertIn("cannot reach http://127.0.0.1", self.refused())
        self.env |= {"HF_ENDPOINT": self.hub.url, "HF_HUB_OFFLINE": "1"}
        self.assertIn("HF_HUB_OFFLINE", self.refused())
        self.assertEqual(self.hub.requests, [])

    def test_nothing_else_touches_the_network(self):
        for words in ["models"], ["chats"], ["doctor"], ["--complete", "pull", "owner/"]:
            self.hearth(*words)
        self.assertEqual(self.hub.requests, [])
        self.pull()
        self.hub.requests.clear()
        for words in ["ask", "-n", 1, "Hi"], ["tokenize"], ["plan", "--machine", "pc-low"]:
            self.hearth(*words, "-m", NAME, "--sparsity", "off")
        self.assertEqual(self.hub.requests, [])

    def test_an_imported_chat_cannot_start_a_download(self):
        self.ask("Hi")
        export = json.loads(self.hearth("chats", "export")[0])
        export["chats"][0]["model"] = NAME
        self.hearth("chats", "import", "-", feed=json.dumps(export))
        again = ("ask", "-c", 2, "-n", 1, "Again")
        self.assertRegex(self.refusal(*again), f"{NAME}.*hearth pull")
        self.assertEqual(self.hub.requests, [])
        self.pull()
        self.assertEqual(self.json(*again)["model"], NAME)

    def shard(self, name):
        self.files[name] = self.files.pop(WEIGHTS)
        index = {"weight_map": {"lm_head.weight": name}}
        self.files[WEIGHTS + ".index.json"] = json.dumps(index).encode()

    def test_shards_come_from_the_index(self):
        self.shard("part 1#.safetensors")
        wanted = dict(self.files)
        self.files["part 2.safetensors"] = b"spare"
        self.pull()
        self.assertEqual(self.downloaded(), wanted)

    def test_a_file_name_cannot_leave_the_models_folder(self):
        for name in ("../../out.bin", "a/../../out.bin", f"{self.home}/out.bin"):
            self.files = self.hub.repositories[NAME] = files_of(model())
            self.shard(name)
            self.assertIn("outside the model's folder", self.refused())
        self.assertEqual(list(self.home.rglob("out.bin")), [])

    def test_a_tag_takes_just_that_gguf(self):
        parts = {f"Q8_0/m-Q8_0-0000{i}-of-00002.gguf" for i in (1, 2)}
        others = {"m.q4_k_m.gguf", "m-UD-Q4_K_M.gguf", "mmproj-F16.gguf", "m-BF16.gguf"}
        self.hub.repositories["owner/many"] = {name: b"not a model" for name in parts | others}
        for tag, names in (
            (":q8_0", parts),
            (":Q4_K_M", {"m.q4_k_m.gguf"}),
            ("", {"m.q4_k_m.gguf"}),
        ):
            self.hub.requests.clear()
            self.assertIn(min(names), self.refused("owner/many" + tag))
            self.assertEqual(self.hub.fetched(), {min(names)})
        for tag in ("F16", "Q4_K"):
            self.assertRegex(self.refused(f"owner/many:{tag}"), f"no {tag} file.*:Q8_0, :BF16")
        del self.hub.repositories["owner/many"][max(parts)]
        self.assertIn(f"{max(parts)} is missing", self.refused("owner/many:Q8_0"))
