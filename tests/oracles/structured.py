"""Holds constrained replies to the `jsonschema` library, and the reading of tool calls to the way
that models' own templates write them.

SEED and CASES change the random schemas. LLAMA_CPP is a checkout, for its folder of templates.
"""

import json
import os
import random
import subprocess
import tempfile
import unittest
from pathlib import Path

import tiny_model
from harness import BUILD
from jsonschema import Draft202012Validator

SEED, CASES = int(os.environ.get("SEED", 1)), int(os.environ.get("CASES", 150))
WORDS = ["a", "name", "é", "größe", "名前", "🦙", "two words", 'q"\\', "7", "null", "", "a\nb"]
NAMES = ["a", "b_2", "city", "größe", "名前", "to-do", "tools"]
NUMBERS = [0, 1, -1, 7, 10, 99, -100, 255, 1000, 0.1, 0.5, -2.75, 1e-3, 12345.678, 1e12, -1e9]
TURNS = "{% for m in messages %}<|im_start|>{{ m.content }}<|im_end|>{% endfor %}{{ tools }}"
HARMONY = "<|channel|> <|message|> <|start|> <|end|> <|return|> <|call|> <|constrain|>"
GEMMA = '<|tool_call> <tool_call|> <|"|> <|channel> <channel|> <|turn> <turn|> <|tool_response>'
GLM = "<tool_call> </tool_call> <arg_key> </arg_key> <arg_value> </arg_value> <|observation|>"
QWEN = "<tool_call> </tool_call> <think> </think>"
# Each format's marker tokens, other words that its templates have, and some of those templates.
FORMATS = {
    "hermes": (QWEN, "", "Qwen-Qwen3-0.6B Qwen-Qwen2.5-7B-Instruct"),
    "granite": ("<|tool_call|> <|end_of_text|>", "", "ibm-granite-granite-3.3-2B-Instruct"),
    "llama": (
        "<|start_header_id|> <|eot_id|> <|python_tag|>",
        '"parameters": ',
        "meta-llama-Llama-3.1-8B-Instruct meta-llama-Llama-3.2-3B-Instruct",
    ),
    "nemo": ("[TOOL_CALLS]", "", "mistralai-Mistral-Nemo-Instruct-2407"),
    "mistral": (
        "[TOOL_CALLS] [ARGS] [CALL_ID] [THINK] [/THINK]",
        "",
        "Mistral-Small-3.2-24B-Instruct-2506 mistralai-Ministral-3-14B-Reasoning-2512",
    ),
    "xml": (
        QWEN,
        "<function= <parameter=",
        "Qwen3.5-4B Qwen3-Coder NVIDIA-Nemotron-3-Nano-30B-A3B-BF16",
    ),
    "glm": (f"{GLM} <think> </think>", "", "GLM-4.6 GLM-4.7-Flash"),
    "gemma": (GEMMA, "", "google-gemma-4-31B-it"),
    "harmony": (HARMONY, "functions.", "openai-gpt-oss-120b"),
}
ENDS = {"<turn|>", "<|tool_response>", "<|observation|>", "<|call|>", "<|return|>"}


class Schemas:
    """Random schemas that some value passes."""

    def __init__(self, seed, names):
        self.rng, self.names = random.Random(seed), names

    def maybe(self, **keywords):
        return {key: value for key, value in keywords.items() if self.rng.random() < 0.5}

    def number(self):
        low, high = sorted(self.rng.sample(NUMBERS, 2))
        kind = self.rng.choice(["integer", "number"]) if high - low > 2 else "number"
        keys = [self.rng.choice([f"m{end}", f"exclusiveM{end}"]) for end in ("inimum", "aximum")]
        return {"type": kind} | self.maybe(**dict(zip(keys, (low, high), strict=True)))

    def array(self, depth):
        least = self.rng.randrange(3)
        prefix = [self.any(depth + 1) for _ in range(self.rng.randint(1, 2))]
        limits = self.maybe(minItems=least, maxItems=least + self.rng.randrange(3))
        return (
            {"type": "array"} | limits | self.maybe(items=self.any(depth + 1), prefixItems=prefix)
        )

    def object(self, depth):
        names = self.rng.sample(self.names, self.rng.randrange(4))
        schema = {"type": "object", "properties": {name: self.any(depth + 1) for name in names}}
        others = self.rng.choice([False, True, self.number()])
        extra = ["more"] if others and self.rng.random() < 0.3 else []
        required = [name for name in names if self.rng.random() < 0.6] + extra
        return schema | {"required": required} | self.maybe(additionalProperties=others)

    def any(self, depth):
        rng, least = self.rng, self.rng.randrange(4)
        values = [*WORDS, *NUMBERS, None, True, [1, "é"], {"k": [None, 0.1]}]
        choices = [
            self.number,
            lambda: {"type": "string"} | self.maybe(minLength=least, maxLength=least + 2),
            lambda: {"type": rng.sample(["string", "null", "boolean", "integer"], 2)},
            lambda: {"enum": rng.sample([v for v in values if v not in ("7", "null")], 3)},
            lambda: {"type": "string", "maxLength": 4, "enum": [*rng.sample(values, 5), "é"]},
            lambda: {"const": rng.choice(values), "description": "one"},
            lambda: {"$ref": "#/$defs/small"} | self.maybe(minimum=3),
            lambda: {"$ref": "#/$defs/a%20tree"},
            lambda: rng.choice([True, {}]),
            lambda: self.array(depth),
            lambda: self.object(depth),
            lambda: {"anyOf": [self.any(depth + 1) for _ in range(2)]},
            lambda: {"type": "integer", "anyOf": [{"maximum": -3}, {"type": "number", "const": 4}]},
            lambda: {"allOf": [self.any(depth + 1)]},
        ]
        return rng.choice(choices[: 9 if depth > 2 else None])()

    def root(self):
        branches = {"type": "array", "items": {"$ref": "#/$defs/a%20tree"}, "maxItems": 2}
        tree = {"type": "object", "properties": {"below": branches}, "required": ["below"]}
        small = {"type": "integer", "minimum": -5, "maximum": 5}
        return self.object(0) | {"$defs": {"a tree": tree, "small": small}}


def with_vocabulary(folder, markers, template):
    """Every byte, and tokens that cross the borders of characters, escapes and strings."""
    tokenizer, symbols = tiny_model.tokenizer(), tiny_model.byte_symbols()
    vocabulary, rng = tokenizer["model"]["vocab"], random.Random(SEED)
    text = (
        '{"é": ["名前🦙", -1.5e3, true], "a\\n\\u00e9\\ud83e\\udd99": null}</parameter>\n'.encode()
    )
    for start in (rng.randrange(len(text)) for _ in range(150)):
        piece = text[start : start + rng.randint(2, 5)]
        vocabulary.setdefault("".join(symbols[byte] for byte in piece), len(vocabulary))
    for closer in ("</think", "</parameter", "</function"):
        vocabulary.setdefault(closer, len(vocabulary))
    for marker in markers.split():
        added = {"id": vocabulary.setdefault(marker, len(vocabulary)), "content": marker}
        tokenizer["added_tokens"].append(tokenizer["added_tokens"][0] | added)
    ends = [2, *(vocabulary[marker] for marker in ENDS if marker in vocabulary)]
    config = {"bos_token": "<|endoftext|>", "eos_token": "<|im_end|>", "chat_template": template}
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    (folder / "generation_config.json").write_text(json.dumps({"eos_token_id": ends}))


def replies(markers, template, cases):
    with tempfile.TemporaryDirectory() as folder:
        with_vocabulary(Path(folder), markers, template)
        lines = "".join(json.dumps(case) + "\n" for case in cases)
        output = subprocess.check_output([BUILD / "tools/babble", folder], input=lines, text=True)
    return [json.loads(line) for line in output.splitlines()]


def tool(name, parameters):
    function = {"name": name, "description": "Does it.", "parameters": parameters}
    return {"type": "function", "function": function}


class Structured(unittest.TestCase):
    def check(self, label, schemas, results, values_of):
        ended = split = 0
        for schema, reply in zip(schemas, results, strict=True):
            with self.subTest(label=label, seed=SEED, schema=schema, reply=reply):
                self.assertNotIn("refusal", reply)
                for value in values_of(reply) if reply["ended"] else []:
                    Draft202012Validator(schema).validate(value)
                    json.dumps(value, ensure_ascii=False).encode()  # no lone surrogate
                ended += reply["ended"]
                split += reply["ended"] and reply["split_characters"] > 0
        print(f"{label}: {ended} of {len(schemas)} ended; {split} of those split characters")
        self.assertGreater(ended, len(schemas) * 0.7)
        self.assertGreater(split, len(schemas) * 0.1)

    def test_every_finished_answer_passes_its_schema(self):
        for label, markers, words in [
            ("plain", "", ""),
            ("thinking in tokens", "<think> </think>", "<think>"),
            ("thinking spelt out", "", "{# <think></think> #}"),
            ("harmony", HARMONY, ""),
        ]:
            maker = Schemas(f"{SEED} {label}", WORDS)
            schemas = [maker.root() for _ in range(CASES * 2)]
            cases = [{"schema": json.dumps(s), "seed": SEED + i} for i, s in enumerate(schemas)]
            results = replies(markers, TURNS + words, cases)
            self.check(label, schemas, results, lambda reply: [json.loads(reply["answer"])])

    def test_every_required_call_passes_its_schema(self):
        def arguments_of(reply):
            self.assertEqual(reply["answer"], "")
            calls = json.loads(reply["calls"])
            self.assertEqual({call["name"] for call in calls}, {"do.it"})
            return [call["arguments"] for call in calls]

        for label, (markers, words, _) in FORMATS.items():
            maker = Schemas(f"{SEED} {label}", NAMES)
            schemas = [maker.root() for _ in range(CASES)]
            tools = [json.dumps([tool("do.it", schema)]) for schema in schemas]
            cases = [{"tools": text, "seed": SEED + i} for i, text in enumerate(tools)]
            results = replies(markers, f"{TURNS}{{# {markers} {words} #}}", cases)
            self.check(label, schemas, results, arguments_of)

    @unittest.skipUnless(os.environ.get("LLAMA_CPP"), "needs LLAMA_CPP")
    def test_calls_are_read_as_published_templates_write_them(self):
        arguments = {"text": ' two\n"lines", {é} <b> ', "zip": "02134", "digits": "7", "count": 7}
        arguments |= {"share": 0.1, "sure": True, "list": [1, "a"], "inner": {"k": [False]}}
        names = {str: "string", int: "integer", float: "number", bool: "boolean", dict: "object"}
        properties = {
            key: {"type": names.get(type(value), "array"), "description": key}
            for key, value in arguments.items()
        }
        call = {"name": "do_it", "arguments": arguments}
        case = {"tools": json.dumps([tool("do_it", {"type": "object", "properties": properties})])}
        case["calls"] = json.dumps([call | {"id": "1"}])
        for markers, _, templates in FORMATS.values():
            for name in templates.split():
                path = Path(os.environ["LLAMA_CPP"], "models/templates", f"{name}.jinja")
                [reply] = replies(markers, path.read_text(), [case])
                with self.subTest(template=name, reply=reply):
                    self.assertEqual(json.loads(reply.get("calls") or "[]"), [call])
                    self.assertEqual(reply["answer"], "")


if __name__ == "__main__":
    unittest.main()
