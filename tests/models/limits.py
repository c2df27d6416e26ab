"""A model's file that is past a limit is refused with that limit, and in little memory."""

import json
import os
import struct

from capped import MIB, CappedTest, read_safetensors, write_safetensors

PICKLE_START = b"\x80\2\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19.N.N."


def edit(path, **members):
    path.write_text(json.dumps(json.loads(path.read_text()) | members))


class Limits(CappedTest):
    def expect(self, run, words, most_mib=100):
        self.assertEqual(run.status, 1, run.errors)
        self.assertIn(words, run.errors)
        self.assertLess(run.peak_bytes, most_mib * MIB, words)

    def test_large_files(self):
        for name, run in [
            ("config.json", self.pack),
            ("model.safetensors.index.json", self.pack),
            ("tokenizer.json", self.render),
            ("tokenizer_config.json", self.render),
            ("generation_config.json", self.render),
            ("chat_template.jinja", self.render),
        ]:
            model = self.copy_model()
            if "index" in name:
                (model / "model.safetensors").unlink()
            with (model / name).open("a") as file:
                file.truncate(4096 * MIB)
            self.expect(run(model), "too large: the limit is")

    def test_shapes(self):
        for key, words in [
            ("num_hidden_layers", "1 to 256"),
            ("hidden_size", "to 32768"),
            ("intermediate_size", "to 1048576"),
            ("vocab_size", "to 1048576"),
            ("max_position_embeddings", "to 16777216"),
        ]:
            model = self.copy_model()
            edit(model / "config.json", **{key: 1 << 30})
            self.expect(self.pack(model), words)
        (model / "config.json").write_text("[" * 1000000)
        self.expect(self.pack(model), "limit is 64 levels")

    def test_safetensors(self):
        model = self.copy_model()
        path = model / "model.safetensors"
        header, body = read_safetensors(path)
        write_safetensors(path, header | {"n" * 513: header["model.norm.weight"]}, body)
        self.expect(self.pack(model), "limit of 512 bytes")
        write_safetensors(path, header | {"__metadata__": {"note": "n" * 8 * MIB}}, body)
        self.expect(self.pack(model), "limit of 8 MiB")

    def test_pickle(self):
        model = self.copy_model()
        (model / "model.safetensors").unlink()
        (model / "pytorch_model.bin").write_bytes(PICKLE_START + b"c\n\n" * (5 * MIB))
        self.expect(self.pack(model), "limit is 4194304 steps", 400)

    def test_gguf(self):
        strings = struct.pack("<QIIQ", 0, 9, 8, 35_000_000)  # a nameless key that lists them
        for tensors, keys, rest, words in [
            (0, 100_000, b"", "limit is 65536"),
            (0, 1, struct.pack("<Q", 100 * MIB), "limit of 1024 bytes"),
            (0, 1, strings, "limit of 256 MiB"),
            (10_000_000, 0, b"", "limit is 262144"),
        ]:
            path = self.write("m.gguf", b"GGUF" + struct.pack("<IQQ", 3, tensors, keys) + rest)
            os.truncate(path, 300 * MIB)
            self.expect(self.pack(path), words)

    def test_tokenizer(self):
        model = self.copy_model()
        path = model / "tokenizer.json"
        sound = path.read_text()
        digits = '{"type": "Digits"}, ' * 8 + '{"type": "Digits"}'
        for old, new, words in [
            ('"vocab": {', '"vocab": {"x": 2097152, ', "to 2097151"),
            ('"vocab": {', f'"vocab": {{"{"x" * 4097}": 5, ', "limit of 4096 bytes"),
            ('"merges": [', '"merges": [' + '"t h",' * (4 * MIB), "limit of 4194304"),
            ('"ByteLevel"', f'"Sequence", "pretokenizers": [{digits}]', "more than 8"),
            ('"1.0"', "[" * 65 + "]" * 65, "limit is 64 levels"),
            ('"1.0"', "[" + "0," * (4 * MIB) + "0]", "too many values"),
        ]:
            path.write_text(sound.replace(old, new, 1))
            self.expect(self.render(model), words, 150)

    def test_templates(self):
        model = self.copy_model()
        loop = "{% set r = range(100000) %}{% for a in r %}BODY{% endfor %}"
        for template, words, most_mib in [
            ("{{" + "(" * 100000 + "}}", "limit of 500 levels", 100),
            (loop.replace("BODY", "{% for b in r %}{% endfor %}"), "30000000 steps", 100),
            (loop.replace("BODY", "x" * 1000), "limit of 32 MiB", 300),
            (loop.replace("BODY", "{% set l = range(1000) %}"), "limit of 512 MiB", 600),
        ]:
            (model / "chat_template.jinja").write_text(template)
            self.expect(self.render(model), words, most_mib)
