"""`hearth models`, and the models that other programs hold."""

import hashlib
import json
import shutil

from harness import CommandTest, model
from mock_hub import COMMIT, file_hash, files_of


class Models(CommandTest):
    def setUp(self):
        super().setUp()
        self.env["OLLAMA_MODELS"] = str(self.home / "ollama")

    def listed(self):
        return {m["name"]: m for m in self.json("models")["models"]}

    def cache_on_hugging_face(self, name, files):
        root = ".cache/huggingface/hub/models--" + name.replace("/", "--")
        self.write(f"{root}/refs/main", COMMIT)
        for path, data in files.items():
            link = self.home / root / "snapshots" / COMMIT / path
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(self.write(f"{root}/blobs/{file_hash(path, data)}", data))

    def give_to_ollama(self, manifest, data):
        digest = hashlib.sha256(data).hexdigest()
        self.write(f"ollama/blobs/sha256-{digest}", data)
        kind = "application/vnd.ollama.image."
        layers = [
            {"mediaType": kind + "template", "digest": "sha256:" + "0" * 64, "size": 1},
            {"mediaType": kind + "model", "digest": f"sha256:{digest}", "size": len(data)},
        ]
        self.write(f"ollama/manifests/{manifest}", json.dumps({"layers": layers}))
        return digest

    def test_lists_what_other_programs_hold_whole(self):
        files = files_of(model())
        self.cache_on_hugging_face("a/whole", files)
        self.cache_on_hugging_face("a/partial", {"config.json": files["config.json"]})
        self.cache_on_hugging_face("a/bert", files | {"config.json": b'{"architectures": []}'})
        self.cache_on_hugging_face("a/gguf", {"m-Q4_0.gguf": b"12", "mmproj-F16.gguf": b"1"})
        self.give_to_ollama("registry.ollama.ai/library/llama3/8b", b"123")
        self.give_to_ollama("hf.co/a/b/Q8_0", b"1234")
        first = self.write(".lmstudio/models/a/b/m-00001-of-00002.gguf", "123")
        self.write(".lmstudio/models/a/b/m-00002-of-00002.gguf", "45")
        self.write(".lmstudio/models/a/b/cut-00001-of-00002.gguf", "1")
        self.assertEqual(
            {name: (m["origin"], m["source_bytes"]) for name, m in self.listed().items()},
            {
                "a/whole": ("huggingface", sum(map(len, files.values()))),
                "a/gguf:Q4_0": ("huggingface", 2),
                "ollama:llama3:8b": ("ollama", 3),
                "ollama:hf.co/a/b:Q8_0": ("ollama", 4),
                str(first): ("lmstudio", 5),
            },
        )

    def test_runs_from_the_hugging_face_cache_offline_and_leaves_it_alone(self):
        self.cache_on_hugging_face("a/whole", files_of(model()))
        expected = self.ask("Hi")["ids"]
        self.assertEqual(self.ask("Hi", using="a/whole")["ids"], expected)
        self.assertGreater(self.listed()["a/whole"]["prepared_bytes"], 0)
        self.assertGreater(self.json("models", "rm", "whole")["freed_bytes"], 0)
        self.assertEqual(self.listed()["a/whole"]["prepared_bytes"], 0)
        self.assertEqual(self.ask("Hi", using="https://huggingface.co/a/whole")["ids"], expected)

    def test_an_ollama_name_opens_its_blob(self):
        digest = self.give_to_ollama("registry.ollama.ai/library/phi/latest", b"no model")
        for name in ("ollama:phi", "phi:latest"):
            self.assertIn(f"sha256-{digest}", self.refusal("ask", "-m", name, "Hi"))
        self.assertIn("not among Ollama's", self.refusal("ask", "-m", "ollama:phi:2", "Hi"))

    def test_the_users_own_model_is_never_removed(self):
        own = shutil.copytree(model(), self.home / "my model")
        self.ask("Hi", using="./my model/")
        self.assertEqual(self.listed()[str(own)]["origin"], "file")
        self.hearth("models", "rm", own)
        self.assertEqual((self.listed(), files_of(own)), ({}, files_of(model())))
        self.assertIn("keeps nothing", self.refusal("models", "rm", own))

    def test_what_was_made_from_a_model_that_has_gone_can_be_removed(self):
        own = shutil.copytree(model(), self.home / "gone")
        self.ask("Hi", using=own)
        shutil.rmtree(own)
        self.assertIn(f"{own} (gone)", self.hearth("models")[0])
        self.hearth("models", "rm", own)
        self.assertEqual(self.listed(), {})

    def test_names_that_mean_nothing_or_too_much_are_refused(self):
        self.write(".lmstudio/models/a/one/twin.gguf", "1")
        self.write(".lmstudio/models/b/two/twin.gguf", "2")
        for name, words in (
            ("twin", "could mean"),
            ("..x", "no model"),
            ("a/b.gguf", "No such file"),
        ):
            self.assertIn(words, self.refusal("ask", "-m", name, "Hi"))
        self.refusal("models", "rm", status=2)
