"""What guessing gains, on model-written prompts, beside llama.cpp with and without its own.

It takes the options of peer.py, and needs llama-speculative-simple in the peer's build.
"""

import re
import sys
from functools import partial

from peer import LARGE, MIXTURE, SMALL, Bench, medians, parse_options

TOKENS = 80
CODE = """def load_scores(path):
    scores = {}
    with open(path) as handle:
        for line in handle:
            name, value = line.strip().split(",")
            if name not in scores:
                scores[name] = []
            scores[name].append(float(value))
    averages = {}
    for name, values in scores.items():
        averages[name] = sum(values) / len(values)
    best = max(averages, key=averages.get)
    return best, averages
"""
PROSE = (
    "The ferry leaves the north pier at seven each morning, and it takes about fourty minutes to "
    "reach the island. Passengers with bicycles should board first, becuase the racks are at the "
    "far end of the deck. In winter the crossing can be rough, and the cafe is often closed, so it "
    "is wise to bring somthing warm to drink. The last boat back leaves at half past five, and "
    "there is nowhere to stay on the island if you miss it."
)
# The name, the prompt, and whether lookups alone are timed too.
CASES = [
    ("Chat", "Why do some trees lose their leaves in autumn while others keep them?", False),
    ("Writing code", "Write a Python class for a bounded stack, with push, pop and peek.", False),
    ("Editing code", f"Rename `scores` to `marks`, and give the whole function:\n\n{CODE}", True),
    ("Editing prose", f"Repeat this paragraph with its spelling corrected:\n\n{PROSE}", True),
]
PEER_SETTINGS = [["--spec-draft-n-max", n, "--spec-draft-p-min", p] for n, p in ((3, 0), (7, 0.6))]


def own_speed(bench, model, prompt, how, replies, temperature=0):
    sampling = ["--temperature", temperature, "--seed", 1, "--max-tokens", TOKENS]
    sampling += ["--top-k", 0, "--top-p", 1, "--min-p", 0] if temperature else []
    reply = bench.hearth("ask", "-m", model, "--no-save", "--speculate", how, *sampling, prompt)
    replies.add(tuple(reply["ids"]))
    return reply["tokens_per_s"]


def peer_speed(bench, prompt, settings):
    chat = f"<|im_start|>user\n{prompt}<|im_end|>\n<|im_start|>assistant\n"
    models = ["-m", bench.gguf(LARGE, "Q4_0"), "-md", bench.gguf(SMALL, "Q4_0")]
    usual = ["-p", chat, "-n", TOKENS, "--temp", 0, "-c", 1024, "-t", bench.options.threads]
    log = bench.tool(
        "llama-speculative-simple", *models, *usual, "--spec-type", "draft-simple", *settings
    )
    return float(re.search(r"decoded .* speed: +([\d.]+)", log.stdout + log.stderr)[1])


def print_row(bench, name, model, prompt, guessers, temperature=0, peer=None):
    """The first of `guessers` is set against the peer."""
    replies = set()
    own = partial(own_speed, bench, model, prompt, replies=replies, temperature=temperature)
    ways = [partial(own, how) for how in ("off", *guessers)]
    plain, *speeds = medians([*ways, peer] if peer else ways, bench.options.rounds)
    if len(replies) != 1:
        sys.exit(f"{name}: guessing changed the reply")
    ratios = [f"{speed / plain:.2f} by {how}" for speed, how in zip(speeds, guessers, strict=False)]
    if peer:
        ratios.append(f"{speeds[0] / speeds[-1]:.2f} times llama.cpp's {speeds[-1]:.1f}")
    print(f"{name}: {plain:.1f} tokens/s without guesses;", "; ".join(ratios), flush=True)


def main():
    bench = Bench(parse_options())
    large, small = bench.gguf(LARGE, "Q4_0"), bench.source(SMALL)
    for name, prompt, by_lookup in CASES:
        if re.search(bench.options.only, name):
            ways = [partial(peer_speed, bench, prompt, settings) for settings in PEER_SETTINGS]
            best = max(ways, key=lambda way: way())
            print_row(bench, name, large, prompt, [small, "lookup"][: 1 + by_lookup], peer=best)
    poor = [("Temperature 2", large, small, 2)]
    poor += [("A mixture", bench.gguf(MIXTURE, "Q4_K_M"), "lookup", 0)]
    for name, model, how, temperature in poor:
        if re.search(bench.options.only, name):
            print_row(bench, name, model, CASES[0][1], [how], temperature)


if __name__ == "__main__":
    main()
