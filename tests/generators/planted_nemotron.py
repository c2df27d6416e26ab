#!/usr/bin/env python3
"""Writes expert layers with Nemotron 3 Nano's widths, in which a tenth of the routed neurons fire.
It is for timing only.

There are no biases, so every embedding shares one direction, and each up row leans away from it.
The rest of a row is as in planted_opt.py: a predictor can be good, but not perfect.
"""

import argparse
import json
import shutil
from pathlib import Path

import numpy as np
from planted_opt import NOISE, RANK, normal
from safetensors.numpy import save_file

TESTS = Path(__file__).parent.parent
VOCABULARY = 1024  # of the trained OPT's tokenizer
SHARED, OWN = 0.6, 0.8  # the two parts of an embedding
BIAS_MEAN, BIAS_SPREAD = -1.43, 0.5  # of pre-activations with unit variance


def neurons(name: str, count: int, basis: np.ndarray) -> dict[str, np.ndarray]:
    width = basis.shape[1]
    up = normal(count, RANK) @ basis + normal(count, width, deviation=NOISE**0.5)
    up -= up.mean(axis=1, keepdims=True)
    up /= OWN * np.linalg.norm(up, axis=1, keepdims=True)
    up += (BIAS_MEAN + normal(count, 1, deviation=BIAS_SPREAD)) / (SHARED * width)
    down = normal(width, count, deviation=0.2 / count**0.5)
    return {f"{name}.up_proj.weight": up, f"{name}.down_proj.weight": down}


def layer(config: dict) -> dict[str, np.ndarray]:
    width, experts = config["hidden_size"], config["n_routed_experts"]
    basis = normal(RANK, width, deviation=((1 - NOISE) / RANK) ** 0.5)
    router = normal(experts, width, deviation=width**-0.5)
    tensors = neurons("mixer.shared_experts", config["moe_shared_expert_intermediate_size"], basis)
    for expert in range(experts):
        tensors |= neurons(f"mixer.experts.{expert}", config["moe_intermediate_size"], basis)
    return tensors | {
        "norm.weight": np.ones(width),
        "mixer.gate.weight": router - router.mean(axis=1, keepdims=True),
        "mixer.gate.e_score_correction_bias": np.zeros(experts),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--layers", type=int, default=3)
    parser.add_argument("--experts", type=int, default=32)
    args = parser.parse_args()
    config = json.loads((TESTS / "bench/shapes/nemotron3-nano-30b-a3b.json").read_text()) | {
        "num_hidden_layers": args.layers,
        "hybrid_override_pattern": "E" * args.layers,
        "n_routed_experts": args.experts,
        "vocab_size": VOCABULARY,
    }
    width = config["hidden_size"]
    tensors = {
        "backbone.embeddings.weight": SHARED + normal(VOCABULARY, width, deviation=OWN),
        "backbone.norm_f.weight": np.ones(width),
        "lm_head.weight": normal(VOCABULARY, width, deviation=width**-0.5),
    }
    for index in range(args.layers):
        for name, value in layer(config).items():
            tensors[f"backbone.layers.{index}.{name}"] = value.astype(np.float16)
    args.out.mkdir(parents=True, exist_ok=True)
    halves = {name: value.astype(np.float16, copy=False) for name, value in tensors.items()}
    save_file(halves, args.out / "model.safetensors", metadata={"format": "pt"})
    (args.out / "config.json").write_text(json.dumps(config))
    shutil.copy(TESTS / "fixtures/trained-opt/tokenizer.json", args.out)


if __name__ == "__main__":
    main()
