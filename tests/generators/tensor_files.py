#!/usr/bin/env python3
"""Writes small files of tensors: random blocks of every GGUF type beside the values that the gguf
package decodes them to, and one dictionary of tensors in each of PyTorch's forms."""

import argparse
import ctypes
import zipfile
from pathlib import Path
from unittest import mock

import gguf
import numpy as np
import torch
from safetensors.torch import save_file
from transformers.integrations.mxfp4 import convert_moe_packed_tensors

TYPES = """F16 BF16 Q4_0 Q4_1 Q5_0 Q5_1 Q8_0 Q2_K Q3_K Q4_K Q5_K Q6_K IQ4_NL IQ4_XS IQ3_S IQ3_XXS
IQ2_S IQ2_XS IQ2_XXS IQ1_S IQ1_M Q2_0 MXFP4""".split()
ROWS = 2


def dequantize(blocks: np.ndarray, kind: gguf.GGMLQuantizationType, ggml: ctypes.CDLL):
    """The package lacks Q2_0, which is left to llama.cpp's own library."""
    if kind.name != "Q2_0":
        return gguf.dequantize(blocks, kind)
    values = np.empty(gguf.quant_shape_from_byte_shape(blocks.shape, kind), np.float32)
    ggml.dequantize_row_q2_0(blocks.ctypes, values.ctypes, ctypes.c_int64(values.size))
    return values


def random_blocks(kind: gguf.GGMLQuantizationType, width: int, random, ggml) -> np.ndarray:
    block_values, block_bytes = gguf.GGML_QUANT_SIZES[kind]
    blocks = []
    while len(blocks) < ROWS * width // block_values:
        block = random.integers(256, size=(1, block_bytes), dtype=np.uint8)
        if 1e-3 < np.abs(dequantize(block, kind, ggml)).max() < 1e3:
            blocks.append(block)
    return np.concatenate(blocks).reshape(ROWS, -1)


def write_types(path: Path, ggml: ctypes.CDLL) -> None:
    random = np.random.default_rng(0)
    writer = gguf.GGUFWriter(path, "test")
    writer.add_custom_alignment(64)
    writer.add_int8("small", -3)
    writer.add_uint64("large", 1 << 40)
    writer.add_float64("real", 0.1)
    writer.add_bool("flag", True)
    writer.add_array("words", ["a", "", "ü"])
    writer.add_array("numbers", [1.5, -2.0])
    writer.add_array("nested", [[1, 2], [3]])
    for name in TYPES:
        kind = gguf.GGMLQuantizationType[name]
        width = {256: 512, 64: 320}.get(gguf.GGML_QUANT_SIZES[kind][0], 288)
        blocks = random_blocks(kind, width, random, ggml)
        writer.add_tensor(name, blocks, raw_dtype=kind)
        writer.add_tensor(f"{name}.decoded", dequantize(blocks, kind, ggml))
    # A folder's MXFP4, with transformers' reading of it.
    blocks = random.integers(256, size=(1, ROWS, 9, 16), dtype=np.uint8)
    scales = random.integers(120, 134, size=(1, ROWS, 9), dtype=np.uint8)
    values = convert_moe_packed_tensors(
        torch.from_numpy(blocks), torch.from_numpy(scales), dtype=torch.float32
    )
    writer.add_tensor("apart", np.resize(np.append(blocks, scales), 308).view(np.int32))
    writer.add_tensor("apart.decoded", values[0].T.contiguous().numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def rezip(source: Path, target: Path, compression: int) -> None:
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w", compression) as new:
        for name in old.namelist():
            new.writestr(zipfile.ZipInfo(name), old.read(name), compression)


def write_dictionaries(out: Path) -> None:
    numbers = torch.arange(12.0)
    tensors = {
        "whole": numbers.reshape(3, 4),
        "tail": numbers[8:],
        "half": torch.nn.Parameter(numbers.half()),
    }
    torch.save(tensors, out / "zip.pt")
    torch.save(tensors, out / "plain.pt", _use_new_zipfile_serialization=False)
    torch.save({"gaps": numbers[::2]}, out / "gaps.pt")
    rezip(out / "zip.pt", out / "compressed.pt", zipfile.ZIP_DEFLATED)
    with mock.patch.object(zipfile, "ZIP64_LIMIT", 0):  # laid out as a file over 4 GiB is
        rezip(out / "zip.pt", out / "zip64.pt", zipfile.ZIP_STORED)
    save_file({name: t.detach().clone() for name, t in tensors.items()}, out / "small.safetensors")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("ggml", type=ctypes.CDLL, help="llama.cpp's libggml-base.so")
    args = parser.parse_args()
    out = args.out
    out.mkdir(parents=True, exist_ok=True)
    with np.errstate(all="ignore"):
        write_types(out / "types.gguf", args.ggml)
    write_dictionaries(out)


if __name__ == "__main__":
    main()
