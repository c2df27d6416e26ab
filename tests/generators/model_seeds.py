#!/usr/bin/env python3
"""Writes the seeds of the fuzzers of model files, mostly from the headers of the fixtures."""

import argparse
import io
import struct
from collections.abc import Iterator
from pathlib import Path

import gguf
import torch

GGUFS = "arcee falcon-7b gpt2 llama3 mixtral mixtral-early phi3-longrope qwen3-moe".split()
TODAYS = "qwen3-next gemma4-e gemma4-moe nemotron3 gpt-oss".split()
FOLDERS = (
    "falcon-sequential gpt2 llama3 opt phi3-longrope qwen2-windowed qwen2-yarn mixtral"
    " mixtral-fused"
).split()


def gguf_header(path: Path) -> bytes:
    """PowerInfer's magic hides a file from the gguf package, so there the start must do."""
    whole = path.read_bytes()
    return whole[: gguf.GGUFReader(path).data_offset if whole.startswith(b"GGUF") else 3072]


def folder_headers(folder: Path) -> bytes:
    weights = (folder / "model.safetensors").read_bytes()
    (size,) = struct.unpack_from("<Q", weights)
    return (folder / "config.json").read_bytes() + b"\0" + weights[8 : 8 + size]


def tiny_llama(zipped: bool) -> bytes:
    square = torch.full((32, 32), 0.1).half()
    other = square.clone()
    tensors = {"embed_tokens": square[:2], "lm_head": other[:2], "norm": square[0]}
    layer = {"input_layernorm": square[1], "post_attention_layernorm": square[2]}
    layer |= {"self_attn.q_proj": square, "self_attn.o_proj": torch.nn.Parameter(other)}
    layer |= {"self_attn.k_proj": square[:16], "self_attn.v_proj": square[16:]}
    layer |= {"mlp.gate_proj": square.t(), "mlp.up_proj": other, "mlp.down_proj": other.clone()}
    tensors |= {f"layers.0.{name}": tensor for name, tensor in layer.items()}
    file = io.BytesIO()
    named = {f"{name}.weight": tensor for name, tensor in tensors.items()}
    torch.save(named, file, _use_new_zipfile_serialization=zipped)
    return file.getvalue()


def seeds(fixtures: Path) -> Iterator[tuple[str, bytes]]:
    families = fixtures / "families"
    for name in [*GGUFS, *TODAYS, "gemma3-ollama"]:
        yield f"gguf/{name}", gguf_header(families / f"{name}.gguf")
    yield "gguf/powerinfer", gguf_header(families / "powerinfer-opt/model.gguf")
    yield "gguf/types", gguf_header(fixtures / "tensors/types.gguf")
    for name in [*FOLDERS, *TODAYS]:
        yield f"safetensors/{name}", folder_headers(families / name)
    index = b'{"weight_map": {"x": "a", "y": "a"}, '
    yield "safetensors/parts", index + folder_headers(families / "llama")[1:]
    yield "safetensors/whole", (fixtures / "tensors/small.safetensors").read_bytes()
    yield "pickle/zip", tiny_llama(zipped=True)
    yield "pickle/plain", tiny_llama(zipped=False)
    yield "pickle/zip64", (fixtures / "tensors/zip64.pt").read_bytes()
    for change in range(8):
        yield f"pack/change-{change}", struct.pack("<BBHi", change, change, 7, 64)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fixtures", type=Path)
    parser.add_argument("out", type=Path)
    args = parser.parse_args()
    for name, contents in seeds(args.fixtures):
        (args.out / name).parent.mkdir(parents=True, exist_ok=True)
        (args.out / name).write_bytes(contents)


if __name__ == "__main__":
    main()
