#!/usr/bin/env python3
"""Writes tests/fixtures/multi-token: a tiny Qwen3.5 that is trained together with its multi-token
layer, on the help topics that come with Python, and a random mixture of experts with such a layer.
transformers has no such layer, so it is written out here, and gives the expected guesses. It needs
llama.cpp on PYTHONPATH, as families.py does."""

import argparse
import copy
import json
from pathlib import Path
from pydoc_data.topics import topics

import families
import model_files as files
import torch
from safetensors.torch import save_file
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

VOCABULARY, STEPS, BATCH, LENGTH = 400, 700, 8, 64
DEPTH, FIRST_KNOWN, REPLY = 3, 20, 40
PROMPTS = ["When a class", "The value of the", "If an exception is", "A function def", "Return a"]
PROMPTS += ["Changed in version", "For example,", "Note that the object"]
ROPE = {"rope_type": "default", "rope_theta": 1e3, "partial_rotary_factor": 0.25}
SIZES = {"layer_types": ["linear_attention", "full_attention"], "mtp_num_hidden_layers": 1}
SIZES |= {"rope_parameters": ROPE | {"mrope_section": [2, 1, 1], "mrope_interleaved": True}}


class MultiToken(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        trunk, width = model.model, model.config.hidden_size
        self.pre_fc_norm_embedding, self.pre_fc_norm_hidden, self.norm = (
            copy.deepcopy(trunk.norm) for _ in range(3)
        )
        self.fc = torch.nn.Linear(2 * width, width, bias=False)
        self.layers = torch.nn.ModuleList([copy.deepcopy(trunk.layers[-1])])

    def forward(self, trunk, states, next_tokens):
        words = self.pre_fc_norm_embedding(trunk.embed_tokens(next_tokens))
        x = self.fc(torch.cat([words, self.pre_fc_norm_hidden(states)], -1))
        count = x.shape[1]
        turns = trunk.rotary_emb(x, torch.arange(count).expand(3, len(x), count))
        mask = torch.full((count, count), -torch.inf).triu(1)[None, None]
        return self.norm(self.layers[0](x, position_embeddings=turns, attention_mask=mask))


def states_of(model, tokens: torch.Tensor) -> torch.Tensor:
    return model.model(tokens, use_cache=False).last_hidden_state


def guesses(model, tokens: list[int]) -> list[list]:
    """Each is the token, its probability, and its lead over the next in logits."""
    states, made = states_of(model, torch.tensor([tokens[:-1]])), []
    for _ in range(DEPTH):
        out = model.mtp(model.model, states, torch.tensor([tokens[1:]]))[:, -1:]
        logits = model.lm_head(out)[0, 0]
        (best, second), (token, _) = (values.tolist() for values in logits.topk(2))
        made.append([token, round(logits.softmax(0)[token].item(), 4), round(best - second, 3)])
        states, tokens = torch.cat([states, out], 1), [*tokens, token]
    return made


def reply(model, prompt: list[int]) -> dict:
    """A greedy one, and how many of its tokens come as guesses with DEPTH in each pass. As in
    llama.cpp's example, the first pass has the prompt's last token, and the last is finished."""
    tokens = list(prompt)
    while len(tokens) <= len(prompt) + REPLY + DEPTH:
        last = states_of(model, torch.tensor([tokens]))[0, -1]
        tokens.append(model.lm_head(last).argmax().item())
    known, accepted = len(prompt), 0
    while known <= len(prompt) + REPLY:
        made = guesses(model, tokens[:known])
        right = [guess[0] == token for guess, token in zip(made, tokens[known:], strict=False)]
        run = [*right, False].index(False)
        known, accepted = known + run + 1, accepted + run
    return {"prompt_tokens": len(prompt), "tokens": tokens[:known], "accepted": accepted}


def train_tokenizer(text: str) -> Tokenizer:
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=VOCABULARY,
        special_tokens=["<|endoftext|>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
    )
    tokenizer.train_from_iterator([text], trainer)
    return tokenizer


def train(text: torch.Tensor):
    sizes = families.DELTA_NET | SIZES | {"hidden_size": 64, "intermediate_size": 96}
    sizes |= {"num_attention_heads": 2, "linear_num_value_heads": 4, "linear_key_head_dim": 16}
    sizes |= {"vocab_size": VOCABULARY, "tie_word_embeddings": True}
    with torch.no_grad():
        model = families.build("qwen3_5_text", **sizes, bos_token_id=0, eos_token_id=0)
        model.mtp = MultiToken(model)
        families.randomize(model, 0)
    optimizer = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 1e-2, total_steps=STEPS)
    for _ in range(STEPS):
        starts = torch.randint(len(text) - LENGTH - 3, (BATCH, 1))
        tokens = text[starts + torch.arange(LENGTH + 2)]
        states = states_of(model, tokens[:, :-2])
        further = model.mtp(model.model, states, tokens[:, 1:-1])
        logits = model.lm_head(torch.cat([states, further])).flatten(0, 1)
        wanted = torch.cat([tokens[:, 1:-1], tokens[:, 2:]]).flatten()
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(logits, wanted).backward()
        optimizer.step()
        schedule.step()
    return model.bfloat16().half().float()


def save(model, folder: Path, tokenizer: Tokenizer | None) -> None:
    model.config.architectures = [type(model).__name__]
    model.config.save_pretrained(folder)
    files.edit_config(folder)
    state = {name: tensor.bfloat16() for name, tensor in model.state_dict().items()}
    if model.config.tie_word_embeddings:
        del state["lm_head.weight"]
    save_file(state, folder / "model.safetensors")
    if tokenizer:
        tokenizer.save(str(folder / "tokenizer.json"), pretty=False)
        settings = {"tokenizer_class": "PreTrainedTokenizerFast", "eos_token": "<|endoftext|>"}
        (folder / "tokenizer_config.json").write_text(json.dumps(settings) + "\n")
    files.convert_with_llama_cpp(folder, folder.with_suffix(".gguf"), has_tokenizer=bool(tokenizer))


def answers_on(model, tokens: list[int]) -> dict:
    chains = [guesses(model, tokens[:known]) for known in range(FIRST_KNOWN, len(tokens) + 1)]
    return {"tokens": tokens, "first_known": FIRST_KNOWN, "guesses": chains}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    out = parser.parse_args().out
    torch.manual_seed(0)
    text = " ".join(" ".join(topics.values()).split())
    tokenizer = train_tokenizer(text)
    trained = train(torch.tensor(tokenizer.encode(text).ids))
    with torch.no_grad():
        sizes = families.DELTA_NET | families.SHARED_EXPERT | SIZES
        mixture = families.build("qwen3_5_moe_text", **sizes)
        mixture.mtp = MultiToken(mixture)
        families.randomize(mixture, 0)
        save(trained, out / "trained", tokenizer)
        save(mixture, out / "mixture", None)
        answers = {
            "trained": answers_on(trained, tokenizer.encode(text[5000:5400]).ids[:80]),
            "mixture": answers_on(mixture, families.TOKENS[:40]),
            "replies": [{"text": p} | reply(trained, tokenizer.encode(p).ids) for p in PROMPTS],
        }
    (out / "answers.json").write_text(json.dumps(answers, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    main()
