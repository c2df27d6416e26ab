"""Holds `hearth tokenize` to the `tokenizers` library and to transformers' chat templates.

text.py DATA_FOLDER [TEMPLATE_FOLDER...]
"""

import json
import random
import subprocess
import sys
from pathlib import Path

from running import MODELS, SMOLLM2, hearth, require
from tokenizers import Tokenizer
from transformers import AutoTokenizer

FIXTURES = Path(__file__).resolve().parents[1] / "fixtures/text"
PARTS = [*" \t\n\r'sT1/.,é\u0301\u00a0\u3000\u0085", "  ", "'ll", "the", "<s>", "<|end|>", "<mask>"]
SCRIPTS = [(0x20, 0x180), (0x300, 0x530), (0x900, 0x980), (0x1100, 0x11FF), (0x2000, 0x2200)]
SCRIPTS += [(0x3040, 0x30FF), (0x4E00, 0x4F00), (0x1F600, 0x1F650)]


def jumble(seed):
    rng = random.Random(seed)

    def part():
        return rng.choice(PARTS) if rng.random() < 0.7 else chr(rng.randrange(*rng.choice(SCRIPTS)))

    return "".join(part() for _ in range(100000))


def tokenizer_checks(data):
    texts = {"WikiText": (data / "wikitext-2-test.txt").read_text(), "random text": jumble(1)}
    real = [folder for folder in (SMOLLM2, MODELS / "gpt2") if folder.exists()]
    tiny = sorted(path.parent for path in FIXTURES.glob("tokenizers/*/tokenizer.json"))
    for folder in real + tiny:
        reference = Tokenizer.from_file(str(folder / "tokenizer.json"))
        for name in texts if folder in real else ["random text"]:
            wanted = reference.encode(texts[name], add_special_tokens=False).ids
            got = hearth("tokenize", "-m", folder, feed=texts[name])["ids"]
            yield f"{folder.name}, {name}, {len(wanted)} ids", got == wanted


def template_matches(reference, template, messages):
    """None where there is nothing to hold it to: it fails there, or drops the system message."""
    try:
        wanted = reference.apply_chat_template(
            messages, chat_template=template.read_text(), add_generation_prompt=True, tokenize=False
        )
    except Exception:
        return None
    if messages[0]["content"].strip() not in wanted:
        return None
    words = ("tokenize", "--chat", "-m", SMOLLM2, "--template", template)
    try:
        return hearth(*words, feed=json.dumps(messages))["text"] == wanted
    except subprocess.CalledProcessError:
        return False


def template_checks(folders):
    reference = AutoTokenizer.from_pretrained(SMOLLM2)
    chats = json.loads((FIXTURES / "rendered.json").read_text())["chats"][:6]
    for template in sorted(path for folder in folders for path in Path(folder).glob("*.jinja")):
        results = [template_matches(reference, template, chat["messages"]) for chat in chats]
        compared = [result for result in results if result is not None]
        if compared:
            yield f"{template.name}, {len(compared)} chats", all(compared)


def main(data, *template_folders):
    require(data, SMOLLM2)
    data, failures = Path(data), 0
    for checks in (
        tokenizer_checks(data),
        template_checks([data / "templates", *template_folders]),
    ):
        for name, same in checks:
            print("same     " if same else "DIFFERENT", name)
            failures += not same
    return failures > 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
