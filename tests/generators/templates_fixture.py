"""Writes what jinja2, as transformers sets it up, makes of our snippets and of real templates.

    templates_fixture.py FOLDER_OF_TEMPLATES

The real templates are other people's, so only a hash of each rendering is stored.
"""

import hashlib
import json
import sys
from datetime import UTC, datetime
from pathlib import Path

from transformers.utils.chat_template_utils import _compile_jinja_template

OUT = Path(__file__).resolve().parents[2] / "tests/fixtures/text"
NOW = datetime(2025, 3, 9, 12, tzinfo=UTC)

SYSTEM = [{"role": "system", "content": " Answer in <b>one</b> line.\n"}]
ONE = [{"role": "user", "content": "Where's Київ?"}]
THREE = [
    *ONE,
    {"role": "assistant", "content": '<think>\nA city.\n</think>\n\nIn "Ukraine". '},
    {"role": "user", "content": "\nAnd {{ Lviv }}?  "},
]
FIVE = [*THREE, {"role": "assistant", "content": "There too."}, *ONE]
CITY = {"type": "string", "description": "Its name", "enum": ["Київ", "Lviv"]}
DAYS = {"type": "array", "description": "Which", "items": {"type": "integer"}, "default": [1]}
WEATHER = {
    "name": "weather",
    "description": "The forecast",
    "parameters": {
        "type": "object",
        "properties": {"city": CITY, "days": DAYS},
        "required": ["city"],
    },
}
CALL = {"name": "weather", "arguments": {"city": "Lviv", "days": [1, 2]}}
TOOL_USE = [
    *ONE,
    {
        "role": "assistant",
        "content": "",
        "tool_calls": [{"id": "call12345", "type": "function", "function": CALL}],
    },
    {"role": "tool", "content": "Rain", "tool_call_id": "call12345"},
]


def variables(messages, **others):
    usual = {"bos_token": "<s>", "eos_token": "</s>", "tools": None, "documents": None}
    return {"messages": messages, "add_generation_prompt": True, **usual, **others}


CHATS = [variables(start + turns) for start in ([], SYSTEM) for turns in (ONE, THREE, FIVE)] + [
    variables(THREE, enable_thinking=False),
    variables(THREE, enable_thinking=True),
    variables(THREE[:2], add_generation_prompt=False),
    variables(TOOL_USE, tools=[{"type": "function", "function": WEATHER}]),
]


def render(source, values):
    """None if it fails."""
    try:
        return _compile_jinja_template(source).render(**values, strftime_now=NOW.strftime)
    except Exception:
        return None


def digest(text):
    return None if text is None else hashlib.sha256(text.encode()).hexdigest()[:16]


if __name__ == "__main__":
    snippets = (OUT / "snippets.jinja").read_text().split("\n====\n")
    templates = sorted(Path(sys.argv[1]).glob("*.jinja"))
    document = {
        "now": int(NOW.timestamp()),
        "chats": CHATS,
        "snippets": [render(snippet, CHATS[1]) for snippet in snippets],
        "templates": {t.name: [digest(render(t.read_text(), c)) for c in CHATS] for t in templates},
    }
    lines = [f"{json.dumps(key)}: {json.dumps(value)}" for key, value in document.items()]
    (OUT / "rendered.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
