#!/usr/bin/env python3
"""Trains the small OPT in tests/fixtures/trained-opt, and its tokenizer.

The loss is plain cross-entropy: nothing rewards sparsity, which ReLU networks find by themselves.
The text comes from three Debian packages: python3.11-doc, wordnet-base and dict-jargon.
"""

import argparse
import gzip
import json
import random
import re
from collections.abc import Iterator
from pathlib import Path

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import OPTConfig, OPTForCausalLM

LAYERS, WIDTH, HEADS, VOCABULARY, POSITIONS = 4, 192, 6, 1024, 512
SPECIAL_TOKENS = ["<s>", "<pad>", "</s>"]
BATCH, PEAK_RATE, WARM_STEPS = 2, 2e-3, 60
PASSAGE_CHARACTERS = 600


def paragraphs(text: str) -> Iterator[str]:
    return (" ".join(paragraph.split()) for paragraph in re.split(r"\n\s*\n", text))


def python_manual(share: Path) -> Iterator[str]:
    for part in ("tutorial", "howto", "faq", "reference"):
        for path in sorted(share.glob(f"doc/python3.11/html/_sources/{part}/*.txt")):
            text = re.sub(r":\w+:|`|[=-]{4,}", "", path.read_text())
            yield from (p for p in paragraphs(text) if p and not p.startswith(".."))


def jargon_file(share: Path) -> Iterator[str]:
    text = gzip.decompress((share / "dictd/jargon.dict.dz").read_bytes()).decode()
    return (p for p in paragraphs(re.sub("[{}]", "", text)) if len(p) > 80)


def wordnet_glosses(share: Path) -> Iterator[str]:
    for part in ("noun", "verb", "adj", "adv"):
        for line in (share / f"wordnet/data.{part}").read_text().splitlines():
            head, _, gloss = line.partition(" | ")
            if len(gloss) > 110:
                yield f"{head.split()[4].replace('_', ' ').capitalize()} is {gloss.strip()}."


def passages(share: Path) -> list[str]:
    found = [""]
    for source in (python_manual, jargon_file, wordnet_glosses):
        for paragraph in source(share):
            if len(found[-1]) > PASSAGE_CHARACTERS:
                found.append("")
            found[-1] += paragraph + "\n"
    random.Random(0).shuffle(found)
    return found


def train_tokenizer(texts: list[str]) -> Tokenizer:
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=VOCABULARY,
        special_tokens=SPECIAL_TOKENS,
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator(texts, trainer)
    return tokenizer


def train_model(ids: torch.Tensor, steps: int) -> OPTForCausalLM:
    config = OPTConfig(
        vocab_size=VOCABULARY,
        hidden_size=WIDTH,
        word_embed_proj_dim=WIDTH,
        ffn_dim=4 * WIDTH,
        num_hidden_layers=LAYERS,
        num_attention_heads=HEADS,
        max_position_embeddings=POSITIONS,
        dropout=0.0,
    )
    model = OPTForCausalLM(config)
    optimizer = torch.optim.AdamW(model.parameters(), PEAK_RATE, (0.9, 0.95), weight_decay=0.1)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: min((step + 1) / WARM_STEPS, 1, 4 * (1 - step / steps))
    )
    for step in range(steps):
        starts = torch.randint(len(ids) - POSITIONS, (BATCH, 1))
        batch = ids[starts + torch.arange(POSITIONS)]
        loss = model(batch, labels=batch, use_cache=False).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
        if step % 50 == 0:
            print(f"step {step} of {steps}: loss {loss.item():.3f}", flush=True)
    return model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--share", type=Path, default=Path("/usr/share"))
    parser.add_argument("--steps", type=int, default=1800)
    args = parser.parse_args()
    torch.manual_seed(0)
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)

    texts = passages(args.share)
    tokenizer = train_tokenizer(texts)
    ids = torch.tensor([token for text in tokenizer.encode_batch(texts) for token in text.ids])
    print(f"{len(ids)} tokens", flush=True)
    train_model(ids, args.steps).half().save_pretrained(args.out)
    tokenizer.save(str(args.out / "tokenizer.json"), pretty=False)
    settings = {"bos_token": "</s>", "eos_token": "</s>", "add_bos_token": False}
    (args.out / "tokenizer_config.json").write_text(json.dumps(settings) + "\n")


if __name__ == "__main__":
    main()
