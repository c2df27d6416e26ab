#!/usr/bin/env python3
"""Checks that a synthetic Q4_K_M file in the shape of Llama 2 7B packs within 2 GB of memory,
into at most 1.03 times its size. It needs 9 GB of disk for a minute or two."""

import argparse
import json
import random
import shutil
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

LAYERS, WIDTH, NEURONS, VOCABULARY = 32, 4096, 11008, 32000
F32, Q4_K, Q6_K = 0, 12, 14
MEMORY_LIMIT, RATIO_LIMIT, DISK_NEEDED = 2e9, 1.03, 9e9


def tensors() -> list[tuple[str, int, int, int]]:
    """Name, type, rows and width. As in real files, half the layers have a finer v and down."""
    listed = [("token_embd", Q4_K, VOCABULARY, WIDTH), ("output", Q6_K, VOCABULARY, WIDTH)]
    listed.append(("output_norm", F32, 1, WIDTH))
    for layer in range(LAYERS):
        mixed = Q6_K if layer % 2 else Q4_K
        own = [(name, F32, 1, WIDTH) for name in ("attn_norm", "ffn_norm")]
        own += [(f"attn_{name}", Q4_K, WIDTH, WIDTH) for name in ("q", "k", "output")]
        own += [(f"ffn_{name}", Q4_K, NEURONS, WIDTH) for name in ("gate", "up")]
        own += [("attn_v", mixed, WIDTH, WIDTH), ("ffn_down", mixed, WIDTH, NEURONS)]
        listed += [(f"blk.{layer}.{name}", *rest) for name, *rest in own]
    return listed


def block(kind: int) -> bytes:
    """256 weights."""
    scale = struct.pack("<e", 1e-4)
    if kind == Q4_K:
        return scale + scale + random.randbytes(140)
    return random.randbytes(208) + scale if kind == Q6_K else struct.pack("<f", 1) * 256


def string(text: str) -> bytes:
    return struct.pack("<Q", len(text)) + text.encode()


def write_model(path: Path) -> None:
    keys = {"block_count": LAYERS, "embedding_length": WIDTH, "feed_forward_length": NEURONS}
    keys |= {"attention.head_count": 32, "context_length": 4096}
    header = b"GGUF" + struct.pack("<IQQ", 3, len(tensors()), len(keys) + 1)
    header += string("general.architecture") + struct.pack("<I", 8) + string("llama")
    for key, value in keys.items():
        header += string(f"llama.{key}") + struct.pack("<II", 4, value)
    offset = 0
    for name, kind, rows, width in tensors():
        sizes = [width] if kind == F32 else [width, rows]
        header += string(f"{name}.weight")
        header += struct.pack(f"<I{len(sizes)}QIQ", len(sizes), *sizes, kind, offset)
        offset += rows * width // 256 * len(block(kind))
    with path.open("wb") as file:
        file.write(header + bytes(-len(header) % 32))
        for _, kind, rows, width in tensors():
            run = min(rows, 16)
            file.write(b"".join(block(kind) for _ in range(run * width // 256)) * (rows // run))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pack", type=Path, help="the program built from pack.c")
    program = parser.parse_args().pack
    random.seed(0)
    with tempfile.TemporaryDirectory(dir=program.parent) as name:
        folder = Path(name)
        if shutil.disk_usage(folder).free < DISK_NEEDED:
            print(f"skipped: packing a 7B model needs {DISK_NEEDED / 1e9:.0f} GB of free disk")
            return
        write_model(folder / "model.gguf")
        result = json.loads(
            subprocess.check_output([program, folder / "model.gguf", folder / "pack"])
        )
    memory, ratio = result["peak_resident_bytes"], result["pack_bytes"] / result["source_bytes"]
    print(
        f"synthetic 7B Q4_K_M: {result['source_bytes'] / 1e9:.2f} GB packed to {ratio:.3f} times "
        f"that, in {result['pack_seconds']:.0f} s, with at most {memory / 1e6:.0f} MB resident"
    )
    sys.exit(memory > MEMORY_LIMIT or ratio > RATIO_LIMIT)


if __name__ == "__main__":
    main()
