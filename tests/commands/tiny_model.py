"""A random Llama of 400 KB with a tokenizer and a chat template, as a Hugging Face folder.

Its replies are nonsense made of letters and spaces, and they never end by themselves unless
`ends` is set. Run as a script, it writes the folder that it is given.
"""

import json
import random
import struct
import sys
from array import array
from pathlib import Path

WIDTH, NEURONS, LAYERS, HEADS, KV_HEADS = 64, 128, 2, 4, 2
CONTROLS = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
MERGES = ["t h", "th e", "Ġ the", "i n", "e r", "a n", "o n", "r e", "Ġ a", "Ġ s", "e s", "e n"]
TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


def byte_symbols():
    """The characters that byte-level BPE writes the 256 bytes as."""
    shown = [*range(33, 127), *range(161, 173), *range(174, 256)]
    hidden = [byte for byte in range(256) if byte not in shown]
    return [chr(byte if byte in shown else 256 + hidden.index(byte)) for byte in range(256)]


TOKENS = CONTROLS + byte_symbols() + [merge.replace(" ", "") for merge in MERGES]


def spell(ids):
    """The bytes of the tokens `ids`."""
    symbols = byte_symbols()
    return bytes(symbols.index(symbol) for i in ids for symbol in TOKENS[i])


def tokenizer():
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True}
    flags = {"single_word": False, "lstrip": False, "rstrip": False, "normalized": False}
    return {
        "version": "1.0",
        "added_tokens": [
            {"id": i, "content": text, "special": True, **flags} for i, text in enumerate(CONTROLS)
        ],
        "normalizer": None,
        "pre_tokenizer": {**byte_level, "use_regex": True},
        "post_processor": None,
        "decoder": byte_level,
        "model": {"type": "BPE", "vocab": {t: i for i, t in enumerate(TOKENS)}, "merges": MERGES},
    }


def keep_rows(matrix, wanted):
    """Zeroes the other rows."""
    shape, values = matrix
    kept = [wanted(row) for row in range(shape[0])]
    return shape, [value * kept[i // shape[1]] for i, value in enumerate(values)]


def tensors(rng, spoken, silent, layers=LAYERS, experts=0):
    def matrix(rows, width, size=1.0):
        return [rows, width], [rng.gauss(0, size / width**0.5) for _ in range(rows * width)]

    def norm():
        return [WIDTH], [1.0] * WIDTH

    kv_width = WIDTH // HEADS * KV_HEADS
    yield "model.embed_tokens.weight", matrix(len(TOKENS), WIDTH, 8)
    for layer in range(layers):
        prefix = f"model.layers.{layer}"
        yield f"{prefix}.input_layernorm.weight", norm()
        yield f"{prefix}.post_attention_layernorm.weight", norm()
        for name, rows in [("q", WIDTH), ("k", kv_width), ("v", kv_width), ("o", WIDTH)]:
            yield f"{prefix}.self_attn.{name}_proj.weight", matrix(rows, WIDTH, 2)
        if experts:
            yield f"{prefix}.block_sparse_moe.gate.weight", matrix(experts, WIDTH)
            for expert in range(experts):
                name = f"{prefix}.block_sparse_moe.experts.{expert}"
                yield f"{name}.w1.weight", matrix(NEURONS, WIDTH)
                yield f"{name}.w3.weight", matrix(NEURONS, WIDTH)
                yield f"{name}.w2.weight", matrix(WIDTH, NEURONS)
            continue
        gate = keep_rows(matrix(NEURONS, WIDTH), lambda neuron: neuron not in silent)
        yield f"{prefix}.mlp.gate_proj.weight", gate
        yield f"{prefix}.mlp.up_proj.weight", matrix(NEURONS, WIDTH)
        yield f"{prefix}.mlp.down_proj.weight", matrix(WIDTH, NEURONS)
    yield "model.norm.weight", norm()
    # A token that is not spoken always scores 0, far below the best of those that are.
    yield "lm_head.weight", keep_rows(matrix(len(TOKENS), WIDTH, 6), lambda i: spoken(TOKENS[i]))


def safetensors(named_tensors):
    header, body = {}, b""
    for name, (shape, values) in named_tensors:
        data = array("f", values).tobytes()
        span = [len(body), len(body) + len(data)]
        header[name] = {"dtype": "F32", "shape": shape, "data_offsets": span}
        body += data
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    return struct.pack("<Q", len(text)) + text + body


def write(
    folder,
    *,
    seed=1,
    ends=False,
    template=TEMPLATE,
    also_speaks="",
    silent=(),
    layers=LAYERS,
    experts=0,
    **config,
):
    """`also_speaks` adds bytes, as Latin-1, to its replies, and the `silent` neurons never fire.

    With `experts` it is a mixture. Other keywords go to config.json.
    """
    extra = [byte_symbols()[ord(character)] for character in also_speaks]

    def spoken(token):
        plain = all("a" <= symbol <= "z" or symbol == "Ġ" for symbol in token)
        return plain or token in extra or (ends and token == "<|im_end|>")

    if experts:
        config |= {"architectures": ["MixtralForCausalLM"], "model_type": "mixtral"}
        config |= {"num_local_experts": experts}
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    documents = {
        "config.json": {
            "architectures": ["LlamaForCausalLM"],
            "model_type": "llama",
            "hidden_act": "silu",
            "hidden_size": WIDTH,
            "intermediate_size": NEURONS,
            "num_hidden_layers": layers,
            "num_attention_heads": HEADS,
            "num_key_value_heads": KV_HEADS,
            "vocab_size": len(TOKENS),
            "max_position_embeddings": 4096,
            "rms_norm_eps": 1e-5,
            "rope_theta": 10000.0,
            "tie_word_embeddings": False,
            "eos_token_id": 2,
            **config,
        },
        "tokenizer.json": tokenizer(),
        "tokenizer_config.json": {"eos_token": "<|im_end|>"}
        | ({"chat_template": template} if template else {}),
    }
    for name, document in documents.items():
        (folder / name).write_text(json.dumps(document))
    weights = safetensors(tensors(random.Random(seed), spoken, silent, layers, experts))
    (folder / "model.safetensors").write_bytes(weights)
    return folder


if __name__ == "__main__":
    write(sys.argv[1])
