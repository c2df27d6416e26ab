"""A mixture with RAM for some of its experts: those that follow the chat, and those that do not."""

import argparse
from functools import partial

from disk import hearth, megabytes
from peer import medians

PROMPTS = {
    "Code": "Write a Rust function that merges overlapping intervals, with unit tests.",
    "Ukrainian": "Поясни, чому восени листя жовтіє, і розкажи, як дерева готуються до зими.",
}


def speed(words, seen, how):
    reply, usage = hearth(*words, "--experts", how)
    seen[how] = reply, max(usage.ru_maxrss * 1024, seen.get(how, (None, 0))[1])
    return reply["tokens_per_s"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--ram", required=True)
    parser.add_argument("--rounds", type=int, default=7)
    args = parser.parse_args()
    for name, prompt in PROMPTS.items():
        words = ["ask", "-m", args.model, "--gpu", "off", "--no-save", "--no-stdin", prompt]
        words += ["--context", 1024, "--temperature", 0, "--max-tokens", 48, "--speculate", "off"]
        roomy, seen = hearth(*words)[0], {}
        ways = [partial(speed, [*words, "--ram", args.ram], seen, h) for h in ("follow", "fixed")]
        rates = medians(ways, args.rounds)
        for (how, (reply, peak)), rate in zip(seen.items(), rates, strict=True):
            same = "the same" if reply["ids"] == roomy["ids"] else "ANOTHER"
            missed = 1 - reply["expert_hit_rate"]
            print(f"{name}, {how}: {rate:.1f} tokens/s, {missed:.1%} from disk", end=", ")
            print(f"peak {megabytes(peak)}, {same} reply")


if __name__ == "__main__":
    main()
