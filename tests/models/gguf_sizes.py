#!/usr/bin/env python3
"""Prints the size of the pack over the size of the file, for each of llama-quantize's types. The
model is synthetic: a Llama with eight layers of width 512, in the proportions of Llama 3 8B."""

import argparse
import json
import struct
import subprocess
import tempfile
from pathlib import Path

import gguf
import numpy as np

TYPES = """F32 F16 BF16 Q8_0 Q6_K Q5_K_M Q5_1 Q5_0 Q4_K_M Q4_K_S Q4_1 Q4_0 IQ4_NL IQ4_XS Q3_K_M
Q3_K_S IQ3_S IQ3_XXS Q2_K Q2_0 IQ2_M IQ2_XS IQ2_XXS IQ1_M IQ1_S"""
LAYERS, WIDTH, KEYS, NEURONS, VOCABULARY = 8, 512, 128, 1792, 4000


def write_model(path: Path) -> None:
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_block_count(LAYERS)
    writer.add_embedding_length(WIDTH)
    writer.add_feed_forward_length(NEURONS)
    writer.add_context_length(512)
    writer.add_head_count(WIDTH // 64)
    writer.add_head_count_kv(KEYS // 64)
    writer.add_layer_norm_rms_eps(1e-5)
    shapes = {
        "token_embd": (VOCABULARY, WIDTH),
        "output": (VOCABULARY, WIDTH),
        "output_norm": WIDTH,
    }
    own = {"attn_norm": WIDTH, "ffn_norm": WIDTH, "ffn_down": (WIDTH, NEURONS)}
    own |= dict.fromkeys(("attn_q", "attn_output"), (WIDTH, WIDTH))
    own |= dict.fromkeys(("attn_k", "attn_v"), (KEYS, WIDTH))
    own |= dict.fromkeys(("ffn_gate", "ffn_up"), (NEURONS, WIDTH))
    shapes |= {f"blk.{i}.{name}": shape for i in range(LAYERS) for name, shape in own.items()}
    random = np.random.default_rng(0)
    for name, shape in shapes.items():
        writer.add_tensor(f"{name}.weight", random.standard_normal(shape, np.float32) / 50)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def write_importance(model: Path, path: Path) -> None:
    """The smallest types cannot be made without it. Every column counts the same."""
    widths = {t.name.encode(): int(t.shape[0]) for t in gguf.GGUFReader(model).tensors}
    entries = (
        struct.pack(f"<i{len(name)}sii{width}f", len(name), name, 1, width, *[1] * width)
        for name, width in widths.items()
    )
    path.write_bytes(struct.pack("<i", len(widths)) + b"".join(entries))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pack", type=Path, help="the program built from pack.c")
    parser.add_argument("llama_quantize", type=Path)
    parser.add_argument("types", nargs="*", help="by default, all")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        exact, rounded, pack = (Path(name, file) for file in ("exact.gguf", "rounded.gguf", "pack"))
        write_model(exact)
        importance = Path(name, "importance")
        write_importance(exact, importance)
        for kind in args.types or TYPES.split():
            command = [args.llama_quantize, "--imatrix", importance, exact, rounded, kind]
            subprocess.run(command, check=True, capture_output=True)
            result = json.loads(subprocess.check_output([args.pack, rounded, pack, "f16"]))
            print(f"{kind:8} {result['pack_bytes'] / result['source_bytes']:.2f}")


if __name__ == "__main__":
    main()
