"""What a schema costs, and what a stream costs, beside a plain `ask`.

    serving.py HEARTH MODEL [--rounds N] [--tokens N] [-- OPTIONS OF HEARTH]

Each round runs all four in turn, and each ratio is the median of the rounds' own. Decoding alone is
timed: `ask` reports its own speed, and the stream is timed at the client, from its first text.
"""

import argparse
import json
import os
import secrets
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path

PROMPT = "List 100 rivers as a JSON array of objects, with a name, a length_km and a short story."
RIVER = {
    "name": {"type": "string", "maxLength": 40},
    "length_km": {"type": "integer", "minimum": 1, "maximum": 7000},
    "story": {"type": "string"},
}
SCHEMAS = {
    "schema": {"minItems": 100, "items": {"properties": RIVER, "required": list(RIVER)}},
    # The model has no wish to write this, so the whole vocabulary is masked at nearly every token.
    "unwilling": {"minItems": 100000, "items": {"const": "q7zx9jk"}},
}


def ask(hearth, options, tokens, more):
    command = [hearth, "ask", *options, *more, "--no-save", "--json", "-n", str(tokens), PROMPT]
    # It fails under a schema, since the reply is cut off, but prints its figures first.
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if not done.stdout:
        sys.exit(done.stderr)
    return json.loads(done.stdout)["tokens_per_s"]


def stream(hearth, options, tokens):
    command = [hearth, "serve", *options, "--listen", "127.0.0.1:0", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        try:
            url = json.loads(server.stdout.readline())["url"] + "/v1/chat/completions"
            body = {"messages": [{"role": "user", "content": PROMPT}], "max_tokens": tokens}
            body |= {"stream": True, "stream_options": {"include_usage": True}}
            headers = {"x-api-key": os.environ["HEARTH_API_KEY"]}
            request = urllib.request.Request(url, json.dumps(body).encode(), headers)
            with urllib.request.urlopen(request) as response:
                events = [(time.monotonic(), line) for line in response if b"{" in line]
        finally:
            server.terminate()
    made = json.loads(events[-1][1].removeprefix(b"data: "))["usage"]["completion_tokens"]
    return (made - 1) / (events[-3][0] - events[1][0])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("hearth")
    parser.add_argument("model")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--tokens", type=int, default=128)
    own, _, others = "\0".join(sys.argv[1:]).partition("\0--\0")
    args = parser.parse_args(own.split("\0"))
    options = ["-m", args.model, "--temperature", "0", "--think", "off", "--sparsity", "off"]
    options += others.split("\0") if others else []
    speeds = {name: [] for name in ["ask", *SCHEMAS, "stream"]}
    with tempfile.TemporaryDirectory() as folder:
        # With a data folder of its own, `ask` attaches to no server of the user's.
        os.environ |= {"HEARTH_API_KEY": secrets.token_hex(), "XDG_DATA_HOME": folder}
        for name, schema in SCHEMAS.items():
            Path(folder, name).write_text(json.dumps(schema))
        for turn in range(args.rounds):
            for name in list(speeds)[:: -1 if turn % 2 else 1]:
                more = ["--schema", f"{folder}/{name}"] if name in SCHEMAS else []
                speeds[name].append(
                    stream(args.hearth, options, args.tokens)
                    if name == "stream"
                    else ask(args.hearth, options, args.tokens, more)
                )
    for name, values in speeds.items():
        ratios = [value / plain for value, plain in zip(values, speeds["ask"], strict=True)]
        print(
            f"{name:10} {statistics.median(values):8.2f} tok/s, {statistics.median(ratios):.3f} of "
            f"ask's ({min(ratios):.3f} to {max(ratios):.3f})"
        )


if __name__ == "__main__":
    main()
