"""Holds the exported profile of the trained OPT to what PyTorch sees on the same tokens."""

import csv
from pathlib import Path

import torch
from running import HOME, hearth
from tokenizers import Tokenizer
from transformers import OPTForCausalLM

MODEL = Path("tests/fixtures/trained-opt").resolve()
TEXT = Path("engine/prepare/calibration/fitting.txt")
SEQUENCES, LENGTH, LEAD_TOKENS = 8, 512, 4


def expected_sizes():
    """[layer][token][neuron]"""
    ids = Tokenizer.from_file(str(MODEL / "tokenizer.json")).encode(TEXT.read_text()).ids
    model = OPTForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    sizes = []

    def see(down, inputs):
        values = inputs[0].view(SEQUENCES, LENGTH, -1)[:, LEAD_TOKENS:].flatten(0, 1)
        sizes.append(values * down.weight.norm(dim=0))

    for layer in model.model.decoder.layers:
        layer.fc2.register_forward_pre_hook(see)
    with torch.no_grad():
        model(torch.tensor(ids[: SEQUENCES * LENGTH]).view(SEQUENCES, LENGTH))
    return torch.stack(sizes)


def main():
    hearth("inspect", MODEL, "--weights", "f16", "--sparsity", "off", "--export", HOME.name)
    with open(Path(HOME.name) / "neurons.csv", newline="") as file:
        rows = list(csv.DictReader(file))
    sizes = expected_sizes()
    counts = torch.tensor([int(row["firing_count"]) for row in rows])
    means = torch.tensor([float(row["mean_size"]) for row in rows])
    # The KV cache is rounded to 16 bits, which tips the odd value across zero.
    worst = (counts - (sizes > 0).sum(1).flatten()).abs().max().item()
    print(f"{len(rows)} neurons, {counts.sum()} firings; a count differs by at most {worst}")
    assert worst <= 4
    assert torch.allclose(means, sizes.mean(1).flatten(), rtol=5e-3, atol=1e-6)


if __name__ == "__main__":
    main()
