"""The tiny model as a GGUF file, in bytes."""

import functools
import random
import struct
from array import array

import tiny_model as tiny

NAMES = {
    "model.norm": "output_norm",
    "model.": "",
    "layers": "blk",
    "embed_tokens": "token_embd",
    "lm_head": "output",
    "input_layernorm": "attn_norm",
    "post_attention_layernorm": "ffn_norm",
    "self_attn.o_": "attn_output_",
    "self_attn.": "attn_",
    "mlp.": "ffn_",
    "_proj": "",
}
KEYS = {
    "general.architecture": "llama",
    "llama.block_count": tiny.LAYERS,
    "llama.context_length": 4096,
    "llama.embedding_length": tiny.WIDTH,
    "llama.feed_forward_length": tiny.NEURONS,
    "llama.attention.head_count": tiny.HEADS,
    "llama.attention.head_count_kv": tiny.KV_HEADS,
    "tokenizer.ggml.model": "gpt2",
    "tokenizer.ggml.pre": "gpt-2",
    "tokenizer.ggml.tokens": tiny.TOKENS,
    "tokenizer.ggml.merges": tiny.MERGES,
    "tokenizer.ggml.eos_token_id": 2,
    "tokenizer.chat_template": tiny.TEMPLATE,
}


def string(text):
    return struct.pack("<Q", len(text.encode())) + text.encode()


def value(item):
    if isinstance(item, list):
        return struct.pack("<IIQ", 9, 8, len(item)) + b"".join(map(string, item))
    if isinstance(item, str):
        return struct.pack("<I", 8) + string(item)
    return struct.pack("<II", 4, item)


@functools.cache
def tensors():
    found = {}
    for name, tensor in tiny.tensors(random.Random(1), lambda t: t.isascii() and t.isalpha(), ()):
        found[functools.reduce(lambda n, pair: n.replace(*pair), NAMES.items(), name)] = tensor
    return found


def build(keys=None, more=None, types=None):
    """`keys` replace the usual ones, or remove them with None. `more` are further tensors, and
    `types` the type numbers that some tensors claim."""
    keys = {k: v for k, v in (KEYS | (keys or {})).items() if v is not None}
    listed = tensors() | (more or {})
    head = b"GGUF" + struct.pack("<IQQ", 3, len(listed), len(keys))
    head += b"".join(string(key) + value(item) for key, item in keys.items())
    data = b""
    for name, (shape, values) in listed.items():
        record = (len(shape), *shape[::-1], (types or {}).get(name, 0), len(data))
        head += string(name) + struct.pack(f"<I{len(shape)}QIQ", *record)
        data += array("f", values).tobytes() + bytes(-4 * len(values) % 32)
    return head + bytes(-len(head) % 32) + data
