"""Ten times the usual input takes at most about ten times the memory. Time is only printed."""

import itertools
import json
import random
import string

import harness
import tiny_model
from capped import MIB, CappedTest, read_safetensors, write_safetensors

TEMPLATES = harness.ROOT.parent / "shared/data/templates"


class Growth(CappedTest):
    def compare(self, what, usual, run):
        small, large = run(usual), run(10 * usual)
        figures = [f"{r.cpu_s:.2f} s, {r.peak_bytes / MIB:.0f} MiB" for r in (small, large)]
        print(f"{usual:,} {what}: {figures[0]}; ten times that: {figures[1]}")
        self.assertEqual((small.status, large.status), (0, 0), large.errors)
        self.assertLess(large.peak_bytes, 11 * small.peak_bytes)

    def test_layers(self):
        def run(layers):
            model = self.copy_model()
            header, body = read_safetensors(model / "model.safetensors")
            first = {name: entry for name, entry in header.items() if ".0." in name}
            pieces, end = [body], len(body)
            for layer, (name, entry) in itertools.product(range(2, layers), first.items()):
                pieces.append(body[slice(*entry["data_offsets"])])
                span = [end, end := end + len(pieces[-1])]
                header[name.replace(".0.", f".{layer}.")] = entry | {"data_offsets": span}
            write_safetensors(model / "model.safetensors", header, b"".join(pieces))
            config = json.loads((model / "config.json").read_text())
            (model / "config.json").write_text(json.dumps(config | {"num_hidden_layers": layers}))
            return self.pack(model)

        self.compare("layers", 25, run)

    def test_tensors(self):
        def run(count):
            model = self.copy_model()
            header, body = read_safetensors(model / "model.safetensors")
            empty = {"dtype": "F32", "shape": [0], "data_offsets": [0, 0]}
            header |= {f"vision_tower.{i}.weight": empty for i in range(count)}
            write_safetensors(model / "model.safetensors", header, body)
            return self.pack(model)

        self.compare("tensors", 8000, run)

    def test_vocabulary(self):
        def run(count):
            model = self.copy_model()
            document = tiny_model.tokenizer()
            vocabulary = document["model"]["vocab"]
            merges = document["model"]["merges"] = []
            words = (
                "".join(letters)
                for size in range(2, 6)
                for letters in itertools.product(string.ascii_uppercase, repeat=size)
            )
            for word in itertools.islice(words, count):
                vocabulary[word] = len(vocabulary)
                merges.append(f"{word[:-1]} {word[-1]}")
            (model / "tokenizer.json").write_text(json.dumps(document))
            return self.render(model)

        self.compare("tokens and merges", 150_000, run)

    def test_text(self):
        words = random.Random(1).choices(["the ", "other ", "inn, ", "12 ", "é\n"], k=1000)
        for what, unit in [("bytes of words", "".join(words)), ("bytes of one word", "in")]:

            def run(size, unit=unit):
                text = unit * (size // len(unit.encode()))
                return self.capped("tokenize", "-m", harness.model(), feed=text)

            self.compare(what, 1_000_000, run)

    def test_chats(self):
        if not TEMPLATES.exists():
            self.skipTest("../shared/data/templates is absent")
        pair = [
            {"role": role, "content": "Some more words. " * 10} for role in ("user", "assistant")
        ]
        for path in sorted(TEMPLATES.glob("*.jinja")):

            def run(count, path=path):
                chat = json.dumps(pair * (count // 2) + pair[:1])
                return self.render(harness.model(), "--template", path, feed=chat)

            self.compare(f"messages through {path.stem}", 2000, run)
