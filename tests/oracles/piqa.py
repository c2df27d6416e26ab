"""Scores multiple-choice questions with transformers, and holds `hearth eval` to its answers.

piqa.py QUESTIONS.jsonl LIMIT [MODEL]
"""

import json
import sys
from pathlib import Path

import torch
from running import SMOLLM2, hearth, require
from tokenizers import Tokenizer
from transformers import AutoModelForCausalLM

LEAST_AGREEMENT = 0.99


def log_likelihood(model, tokenizer, query, choice):
    """One plain forward pass, with the choice's tokens told apart by where they end in the text."""
    gap = "" if query[-1].isspace() or choice[0].isspace() else " "
    encoded = tokenizer.encode(query + gap + choice)
    ids = encoded.ids
    with torch.inference_mode():
        logprobs = model(torch.tensor([ids])).logits[0].log_softmax(-1)
    ends = [end for _, end in encoded.offsets]
    return sum(logprobs[i - 1, ids[i]].item() for i in range(1, len(ids)) if ends[i] > len(query))


def main(path, limit, folder=SMOLLM2):
    require(path, folder)
    options = ("--weights", "f16", "--sparsity", "off", "--limit", limit)
    ours = hearth("eval", path, "-m", folder, *options)
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    # AutoTokenizer leaves out the step of SmolLM2's tokenizer.json that splits digits.
    tokenizer = Tokenizer.from_file(str(Path(folder) / "tokenizer.json"))
    lines = Path(path).read_text().splitlines()
    questions = [json.loads(line) for line in lines if line.strip()][: int(limit)]
    agreed = right = largest = 0
    for question, answer in zip(questions, ours["answers"], strict=True):
        sums = [log_likelihood(model, tokenizer, question["query"], c) for c in question["choices"]]
        best = sums.index(max(sums))
        agreed += best == answer["choice"]
        right += best == question["gold"]
        largest = max(largest, *(abs(a - b) for a, b in zip(sums, answer["logprobs"], strict=True)))
    count = len(questions)
    print(f"the same answer to {agreed} of {count} questions")
    print(f"accuracy {ours['accuracy']:.4f}; with transformers {right / count:.4f}")
    print(f"largest difference in a choice's log-probability: {largest:.4f}")
    return agreed < LEAST_AGREEMENT * count


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
