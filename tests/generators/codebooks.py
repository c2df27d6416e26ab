#!/usr/bin/env python3
"""Writes engine/model/codebooks.h. The levels and codebooks are facts of GGUF's types, and are
found by having the gguf package decode blocks that name each entry in turn."""

import argparse
import textwrap
from pathlib import Path

import gguf
import numpy as np

# The entries, the weights in one, the byte of a block that has the high bits of its first index,
# and what one level is worth there when the block's factor is 1 and its scales are 0.
BOOKS = {
    "IQ3_S": (512, 4, 66, 1),
    "IQ3_XXS": (256, 4, 3, 1 / 8),
    "IQ2_S": (1024, 8, 66, 1 / 8),
    "IQ2_XS": (512, 8, 3, 1 / 8),
    "IQ2_XXS": (256, 8, 3, 1 / 8),
    "IQ1_S": (2048, 8, 34, 1 / 8),
}
HALF_ONE = (0x00, 0x3C)
# The bit of an entry at which each of its weights starts.
PLACES = {4: (0, 8, 4, 12), 8: (0, 8, 2, 10, 4, 12, 6, 14)}

OPENING = """\
/* The levels and codebooks of GGUF's types. tests/generators/codebooks.py wrote this, from what
 * llama.cpp's gguf package (MIT) decodes crafted blocks to. Do not edit it.
 *
 * A nibble stands for one of 16 levels. An entry of a book has the low bits of such nibbles, for
 * four weights at bits 0, 8, 4 and 12, or for eight at bits 0, 8, 2, 10, 4, 12, 6 and 14. */
#pragma once

#include <stdint.h>

#ifndef CODE_TABLE
#define CODE_TABLE static const
#endif

/* clang-format off */
"""


def decode(name: str, count: int, factor: tuple[int, ...], high_byte: int = 0) -> np.ndarray:
    """Block i has the given factor, and then the number i."""
    kind = gguf.GGMLQuantizationType[name]
    blocks = np.zeros((count, gguf.GGML_QUANT_SIZES[kind][1]), np.uint8)
    blocks[:, high_byte] = np.arange(count) >> 8
    blocks[:, : len(factor)] = factor
    blocks[:, len(factor)] = np.arange(count) & 255
    return gguf.dequantize(blocks, kind)


def table(kind: str, name: str, items: list[str]) -> str:
    body = textwrap.fill(", ".join(items) + ",", 100, initial_indent=" ", subsequent_indent=" ")
    return f"CODE_TABLE {kind} {name.lower()}[{len(items)}] = {{\n{body}\n}};\n"


def levels_table(name: str, levels: np.ndarray) -> str:
    assert np.array_equal(levels, levels.astype(np.int8))
    return table("int8_t", f"{name}_levels", [str(int(level)) for level in levels])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    levels = [
        levels_table("iq4", decode("IQ4_NL", 16, HALF_ONE)[:, 0]),
        levels_table("mxfp4", decode("MXFP4", 16, (128,))[:, 0]),
    ]
    books = []
    for name, (count, length, high_byte, unit) in BOOKS.items():
        weights = decode(name, count, HALF_ONE, high_byte)[:, :length] / unit
        plain = np.unique(weights)
        flipped = plain - 2 if name == "IQ1_S" else -plain  # IQ1 shifts where the others negate
        levels.append(levels_table(name, np.hstack([np.resize(plain, 8), np.resize(flipped, 8)])))
        entries = (np.searchsorted(plain, weights) << PLACES[length]).sum(axis=1)
        books.append(table("uint16_t", f"{name}_book", [f"0x{entry:04x}" for entry in entries]))
    parser.parse_args().out.write_text(OPENING + "".join(levels + books))


if __name__ == "__main__":
    main()
