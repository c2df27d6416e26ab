"""Ways of storing a model that transformers' save_pretrained does not offer."""

import json
import runpy
import sys
from pathlib import Path
from unittest import mock

import conversion
import gguf
import numpy as np
import torch
from safetensors.torch import load_file


def edit_config(folder: Path, drop: tuple[str, ...] = (), **changes) -> None:
    path = folder / "config.json"
    config = json.loads(path.read_text())
    config = {key: value for key, value in config.items() if key not in drop} | changes
    path.write_text(json.dumps(config, sort_keys=True) + "\n")


def take_tensors(folder: Path) -> dict[str, torch.Tensor]:
    path = folder / "model.safetensors"
    tensors = {name: tensor.clone() for name, tensor in load_file(path).items()}
    path.unlink()
    return tensors


def save_pytorch_parts(folder: Path, tensors: dict[str, torch.Tensor], parts: int) -> None:
    files = [f"pytorch_model-{i + 1:05}-of-{parts:05}.bin" for i in range(parts)]
    weight_map = {name: files[i % parts] for i, name in enumerate(tensors)}
    for file in files:
        torch.save({k: v for k, v in tensors.items() if weight_map[k] == file}, folder / file)
    (folder / "pytorch_model.bin.index.json").write_text(json.dumps({"weight_map": weight_map}))


def convert_with_llama_cpp(folder: Path, out: Path, *options: str, has_tokenizer=False) -> None:
    """Runs llama.cpp's own converter. A tokenizer, if there is one, splits as GPT-2's does."""

    def patched(*arguments, **keywords):
        found = get_model_class(*arguments, **keywords)
        if has_tokenizer:
            found.get_vocab_base_pre = lambda *_: "gpt-2"
        else:
            found.set_vocab = lambda _: None
        return found

    get_model_class = conversion.get_model_class
    arguments = ["convert", str(folder), "--outfile", str(out), "--outtype", "f16", *options]
    with (
        mock.patch.object(conversion, "get_model_class", patched),
        mock.patch.object(sys, "argv", arguments),
    ):
        runpy.run_module("convert_hf_to_gguf", run_name="__main__")


def finish(writer: gguf.GGUFWriter) -> None:
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def rewrite_gguf(path: Path, architecture: str, edit, matrix_type=None) -> None:
    """`edit` changes dictionaries of the numeric keys and of the tensors, in place."""
    reader = gguf.GGUFReader(path)
    keys = {k: f.contents() for k, f in reader.fields.items() if k.startswith(architecture)}
    tensors = {tensor.name: np.array(tensor.data) for tensor in reader.tensors}
    edit(keys, tensors)
    write_gguf(path, architecture, keys, tensors, matrix_type)


def write_gguf(path: Path, architecture: str, keys: dict, tensors: dict, matrix_type=None) -> None:
    writer = gguf.GGUFWriter(path, architecture)
    for key, value in keys.items():
        writer.add_key_value(key, value, gguf.GGUFValueType.get_type(value))
    for name, values in tensors.items():
        if matrix_type is not None and values.ndim == 2:
            writer.add_tensor(name, gguf.quantize(values, matrix_type), raw_dtype=matrix_type)
        else:
            writer.add_tensor(name, values)
    finish(writer)


def pair_rows(rows: np.ndarray, heads: int) -> np.ndarray:
    """In each head, rows j and j + half become rows 2j and 2j + 1."""
    return rows.reshape(heads, 2, -1, rows.shape[1]).swapaxes(1, 2).reshape(rows.shape)


def ungroup_qkv(rows: np.ndarray, heads: int, kv_heads: int) -> np.ndarray:
    groups = rows.reshape(kv_heads, heads // kv_heads + 2, -1, rows.shape[1])
    parts = groups[:, :-2], groups[:, -2], groups[:, -1]
    return np.concatenate([part.reshape(-1, rows.shape[1]) for part in parts])


POWERINFER_NAMES = {
    "model.": "",
    "transformer.": "",
    "decoder.layers.": "blk.",
    "layers.": "blk.",
    "h.0": "blk.0",
    "h.1": "blk.1",
    "decoder.final_layer_norm": "output_norm",
    "decoder.": "",
    "embed_tokens": "token_embd",
    "word_embeddings": "token_embd",
    "embed_positions": "position_embd",
    "lm_head": "output",
    "ln_f.": "output_norm.",
    "ln_attn": "attn_norm_2",
    "ln_mlp": "attn_norm",
    "input_layernorm": "attn_norm",
    "self_attn_layer_norm": "attn_norm",
    "post_attention_layernorm": "ffn_norm",
    "final_layer_norm": "ffn_norm",
    "self_attention.query_key_value": "attn_qkv",
    "self_attention.dense": "attn_output",
    "self_attn.out_proj": "attn_output",
    "self_attn.o_proj": "attn_output",
    "self_attn.": "attn_",
    "mlp.dense_h_to_4h": "ffn_up",
    "mlp.dense_4h_to_h": "ffn_down_t",
    "mlp.down_proj": "ffn_down_t",
    "mlp.": "ffn_",
    "fc1": "ffn_up",
    "fc2": "ffn_down_t",
    "_proj": "",
}


def powerinfer_tensors(model, architecture: str) -> dict[str, np.ndarray]:
    heads = model.config.num_attention_heads
    tensors = {}
    for name, tensor in model.state_dict().items():
        for old, new in POWERINFER_NAMES.items():
            name = name.replace(old, new)
        values = tensor.numpy()
        if name.endswith("ffn_down_t.weight"):
            values = values.T.copy()
        elif name.endswith("attn_qkv.weight"):
            values = ungroup_qkv(values, heads, model.config.num_kv_heads)
        elif architecture != "opt" and name.endswith(("attn_q.weight", "attn_k.weight")):
            values = pair_rows(values, len(values) // model.config.head_dim)
        tensors["output_norm.weight" if name == "norm.weight" else name] = values
    if architecture == "opt":
        del tensors["output.weight"]
    return tensors


def write_powerinfer(path: Path, model, architecture: str, predictors: list, matrix_type) -> None:
    config = model.config
    tensors = powerinfer_tensors(model, architecture)
    for layer, (first, second) in enumerate(predictors):
        tensors[f"blk.{layer}.fc1.weight"] = first.numpy()
        tensors[f"blk.{layer}.fc2.weight"] = second.numpy()
    keys = {
        "context_length": config.max_position_embeddings,
        "embedding_length": config.hidden_size,
        "feed_forward_length": len(tensors["blk.0.ffn_up.weight"]),
        "block_count": config.num_hidden_layers,
        "attention.head_count": config.num_attention_heads,
    }
    if architecture == "falcon":
        keys["attention.head_count_kv"] = config.num_kv_heads
        keys["attention.layer_norm_epsilon"] = config.layer_norm_epsilon
    elif architecture != "opt":
        keys["attention.head_count_kv"] = config.num_key_value_heads
        keys["attention.layer_norm_rms_epsilon"] = config.rms_norm_eps
    keys = {f"{architecture}.{key}": value for key, value in keys.items()}
    write_gguf(
        path, architecture, keys | {"powerinfer.sparse_threshold": -0.25}, tensors, matrix_type
    )
    path.write_bytes(b"PWRI" + path.read_bytes()[4:])
