#!/usr/bin/env python3
"""Prints what transformers, in float32, makes of a prompt on real weights: its token ids, the
greedy continuation, and the log-probability of every token."""

import argparse
import json
from pathlib import Path

import torch
import transformers

QUESTION = "Why does the Moon show phases? Answer in 3 sentences, then give 17 * 23."
STORY = (
    "The lighthouse keeper counted 114 steps each night, and each night the wind found a new way "
    "in. On the third of March a boat came with flour, lamp oil and a letter. It said:"
)


def answer(folder: Path) -> dict:
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    text = STORY
    if tokenizer.chat_template:
        messages = [{"role": "user", "content": QUESTION}]
        text = tokenizer.apply_chat_template(messages, add_generation_prompt=True, tokenize=False)
    prompt = tokenizer(text, return_tensors="pt")
    tokens = model.generate(**prompt, do_sample=False, max_new_tokens=48)[0]
    logprobs = model(tokens[None]).logits[0, :-1].log_softmax(-1).gather(1, tokens[1:, None])
    return {
        "prompt_tokens": prompt.input_ids.shape[1],
        "text": tokenizer.decode(tokens),
        "tokens": tokens.tolist(),
        "logprobs": [round(value, 4) for value in logprobs.flatten().tolist()],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+")
    with torch.no_grad():
        print(json.dumps({folder.name: answer(folder) for folder in parser.parse_args().folders}))


if __name__ == "__main__":
    main()
