"""Holds `hearth tokenize` to the `tokenizers` library and to transformers' chat templates.

text.py DATA_FOLDER [LLAMA_CPP_FOLDER]

With llama.cpp's source, its vocabularies and its templates of the families below are checked too.
"""

import itertools
import json
import random
import re
import subprocess
import sys
from pathlib import Path

from running import HOME, MODELS, SMOLLM2, hearth, require
from tokenizers import Tokenizer
from transformers import AutoTokenizer

FIXTURES = Path(__file__).resolve().parents[1] / "fixtures/text"
PARTS = [*" \t\n\r'sT1/.,é\u0301\u00a0\u3000\u0085", "  ", "'ll", "the", "<s>", "<|end|>", "<mask>"]
SCRIPTS = [(0x20, 0x180), (0x300, 0x530), (0x900, 0x980), (0x1100, 0x11FF), (0x2000, 0x2200)]
SCRIPTS += [(0x3040, 0x30FF), (0x4E00, 0x4F00), (0x1F600, 0x1F650)]
FAMILIES = "Qwen3|SmolLM3|DeepSeek-(R1|V3.1)|gemma-4|gpt-oss|Nemotron-3|granite|Ministral"


def jumble(seed):
    rng = random.Random(seed)

    def part():
        return rng.choice(PARTS) if rng.random() < 0.7 else chr(rng.randrange(*rng.choice(SCRIPTS)))

    return "".join(part() for _ in range(100000))


def tokenizer_checks(data):
    texts = {"WikiText": (data / "wikitext-2-test.txt").read_text(), "random text": jumble(1)}
    real = sorted(path.parent for path in MODELS.glob("*/tokenizer.json"))
    tiny = sorted(path.parent for path in FIXTURES.glob("tokenizers/*/tokenizer.json"))
    for folder in real + tiny:
        reference = Tokenizer.from_file(str(folder / "tokenizer.json"))
        for name in texts if folder in real else ["random text"]:
            wanted = reference.encode(texts[name], add_special_tokens=False).ids
            got = hearth("tokenize", "-m", folder, feed=texts[name])["ids"]
            yield f"{folder.name}, {name}, {len(wanted)} ids", got == wanted


def vocabulary_checks(folder):
    for inputs in sorted(folder.glob("*.gguf.inp")):
        if "bert" in inputs.name:
            continue
        texts = inputs.read_bytes().decode().split("\n__ggml_vocab_test__\n")[:-1]
        lines = inputs.with_suffix(".out").read_text().split("\n")
        got = [hearth("tokenize", "-m", inputs.with_suffix(""), feed=text)["ids"] for text in texts]
        wanted = [[int(word) for word in line.split()] for line in lines[: len(texts)]]
        yield f"{inputs.stem}, {len(texts)} texts", got == wanted


def for_transformers(message, source):
    """Thinking goes where the template's own documentation puts it."""
    found = re.fullmatch(r"(?s)<think>\n(.*)\n</think>\n\n(.*)", message["content"])
    if found and "[THINK]" in source:
        chunks = [{"type": "thinking", "thinking": found[1]}, {"type": "text", "text": found[2]}]
        return message | {"content": chunks}
    if found and re.search(r"reasoning_content|message\.thinking", source):
        return message | {"content": found[2], "reasoning_content": found[1], "thinking": found[1]}
    return message


def template_matches(reference, template, chat):
    """None where there is nothing to hold it to: it fails there, or drops the system message, the
    tools or their calls."""
    source, messages = template.read_text(), chat["messages"]
    thinks = {"enable_thinking": True, "thinking": True} if "enable_thinking" in chat else {}
    try:
        wanted = reference.apply_chat_template(
            [for_transformers(message, source) for message in messages],
            tools=chat["tools"],
            chat_template=source,
            add_generation_prompt=True,
            tokenize=False,
            **thinks,
        )
    except Exception:
        return None
    needed = [messages[0]["content"].strip(), *(["The forecast", "days"] if chat["tools"] else [])]
    calls_shown = "tool_calls" in source or not any("tool_calls" in m for m in messages)
    if not calls_shown or not all(text in wanted for text in needed):
        return None
    words = ("tokenize", "--chat", "-m", SMOLLM2, "--template", template)
    try:
        got = hearth(*words, *(["--think=on"] if thinks else []), feed=json.dumps(chat))["text"]
    except subprocess.CalledProcessError:
        return False
    return re.sub(r"\b[0-9a-f]{9}\b", "call12345", got) == wanted


def template_checks(templates):
    reference = AutoTokenizer.from_pretrained(SMOLLM2)
    stored = json.loads((FIXTURES / "rendered.json").read_text())["chats"]
    chats = [*stored[:6], stored[7], stored[9], stored[0] | {"tools": stored[9]["tools"]}]
    for template in templates:
        results = [template_matches(reference, template, chat) for chat in chats]
        compared = [result for result in results if result is not None]
        if compared:
            yield f"{template.name}, {len(compared)} chats", all(compared)


def own_templates(folder):
    for path in sorted(MODELS.glob("*/tokenizer_config.json")):
        source = AutoTokenizer.from_pretrained(path.parent).chat_template
        if source:
            (folder / path.parent.name).write_text(source)
            yield folder / path.parent.name


def main(data, llama_cpp=None):
    require(data, SMOLLM2)
    data, failures = Path(data), 0
    templates = [*sorted(data.glob("templates/*.jinja")), *own_templates(Path(HOME.name))]
    checks = [tokenizer_checks(data), template_checks(templates)]
    if llama_cpp:
        published = sorted(Path(llama_cpp).glob("models/templates/*.jinja"))
        templates += [path for path in published if re.search(FAMILIES, path.name)]
        checks.append(vocabulary_checks(Path(llama_cpp) / "models"))
    for name, same in itertools.chain(*checks):
        print("same     " if same else "DIFFERENT", name)
        failures += not same
    return failures > 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
