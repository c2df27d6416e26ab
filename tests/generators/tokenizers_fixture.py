"""Writes tests/fixtures/text/tokenizers: a tiny tokenizer in each style and file format.

The stored ids come from the `tokenizers` and `sentencepiece` libraries. The byte-level
vocabulary is trained with no splitting, so that its merges cross every boundary that a
pre-tokenizer should make, and a wrong split shows.
"""

import io
import json
import re
import shutil
import string
from pathlib import Path

import gguf
import sentencepiece
from tokenizers import AddedToken, Regex, Tokenizer, models, normalizers, processors, trainers
from tokenizers import pre_tokenizers as pre

ROOT = Path(__file__).resolve().parents[2]
OUT = ROOT / "tests/fixtures/text/tokenizers"

TEXTS = [
    "",
    " ",
    "Hello world",
    "  two spaces,   three,\ttab\n\n\nand lines \r\n  end  ",
    "I'll say it's THEY'RE, we'VE, o'clock and 'quoted'.",
    "1 22 333 4444 55555 1234567 3.14 x2y ½ ١٢٣٤ ½ 22 ½ 22",
    "camelCaseWords, HTTPServer and path/to/file?!/\n/next",
    "f(a[0]) += $5 ~ `b` | {c} ... “so”",
    "Привіт, світе! 你好，世界 🦙👩‍🚀",
    "cafe\u0301 and café, \u1112\u1161\u11ab, a\u0323\u0307",
    "wide\u3000\u3000and\u00a0hard \u00a0 spaces",
    "<s>one<|end|>\n two <|end|><mask> a <mask>  b</s> c",
    "zebra <tool>call<toolbox> <|end",
]

CONTRACTION = "(?i:'s|'t|'re|'ve|'m|'ll|'d)"
SPACES = r"|\s*[\r\n]+|\s+(?!\S)|\s+"
START = r"[^\r\n\p{L}\p{N}]?"
UPPER, LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
QWEN = CONTRACTION + "|" + START + r"\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*" + SPACES
LLAMA3 = QWEN.replace(r"|\p{N}|", r"|\p{N}{1,3}|")
TEKKEN = rf"{START}{UPPER}*{LOWER}+|{START}{UPPER}+{LOWER}*|\p{{N}}| ?[^\s\p{{L}}\p{{N}}]+[\r\n/]*"
TEKKEN += SPACES
QWEN35 = QWEN.replace(r"\p{L}+|", r"[\p{L}\p{M}]+|").replace(r"\s\p{L}", r"\s\p{L}\p{M}")
GPT4O = TEKKEN.replace(f"{LOWER}+|", f"{LOWER}+{CONTRACTION}?|").replace(
    rf"{LOWER}*|\p{{N}}", rf"{LOWER}*{CONTRACTION}?|\p{{N}}{{1,3}}"
)
DEEPSEEK3 = [
    r"\p{N}{1,3}",
    "[\u4e00-\u9fa5\u3040-\u30ff]+",
    rf"[{re.escape(string.punctuation)}][A-Za-z]+|[^\r\n\p{{L}}\p{{P}}\p{{S}}]?[\p{{L}}\p{{M}}]+"
    r"| ?[\p{P}\p{S}]+[\r\n]*" + SPACES,
]
CONTROLS = ["<s>", "</s>", "<|end|>"]


def byte_level(**options):
    return pre.ByteLevel(**{"add_prefix_space": False, **options})


def split(*patterns):
    steps = [pre.Split(Regex(pattern), "isolated") for pattern in patterns]
    return pre.Sequence([*steps, byte_level(use_regex=False)])


def write_json(path, document):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(document, ensure_ascii=False, separators=(",", ":")) + "\n")


def write_gguf(path, architecture, **keys):
    writer = gguf.GGUFWriter(path, architecture)
    for key, value in keys.items():
        adders = {str: writer.add_string, int: writer.add_uint32, list: writer.add_array}
        adders[type(value)]("tokenizer.ggml." + key, value)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()


def train_byte_level():
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = byte_level(use_regex=False)
    trainer = trainers.BpeTrainer(
        vocab_size=470, initial_alphabet=pre.ByteLevel.alphabet(), max_token_length=4
    )
    tokenizer.train_from_iterator([t for t in TEXTS if "<" not in t], trainer)
    model = json.loads(tokenizer.to_str())["model"]
    model["vocab"]["zebra"] = len(model["vocab"])  # no merge leads to it
    return model["vocab"], [tuple(merge) for merge in model["merges"]]


def byte_level_fixtures():
    vocab, all_merges = train_byte_level()
    digits, thousands = pre.Digits(individual_digits=False), Regex("[0-9][0-9][0-9]")
    falcon = [pre.Punctuation("contiguous"), byte_level(), digits, pre.Split(thousands, "isolated")]
    styles = {
        "gpt-2": byte_level(),
        "smollm": pre.Sequence([pre.Digits(individual_digits=True), byte_level()]),
        "falcon": pre.Sequence(falcon),
        "llama-bpe": split(LLAMA3),
        "qwen2": split(QWEN),
        "tekken": split(TEKKEN),
    }
    gguf_only = {"qwen35": split(QWEN35), "gpt-4o": split(GPT4O), "deepseek-v3": split(*DEEPSEEK3)}
    for name, pre_tokenizer in (styles | gguf_only).items():
        whole_words = name in ("llama-bpe", "tekken")
        # Falcon looks for digits after respelling bytes, and takes these six for digits. Its own
        # vocabulary was trained that way, so it merges them with nothing.
        merges = [m for m in all_merges if name != "falcon" or not set("".join(m)) & set("²³¹¼½¾")]
        tokenizer = Tokenizer(models.BPE(vocab, merges, ignore_merges=whole_words))
        tokenizer.pre_tokenizer = pre_tokenizer
        tokenizer.add_special_tokens(CONTROLS)
        tokenizer.add_tokens(["<tool>", "<toolbox>", "<think>", "</think>"])
        bos = tokenizer.token_to_id("<s>")
        if name == "qwen2":
            tokenizer.normalizer = normalizers.NFC()
        if whole_words:
            tokenizer.post_processor = processors.TemplateProcessing("<s> $A", None, [("<s>", bos)])
        document = json.loads(tokenizer.to_str())
        if name == "gpt-2":
            document["model"]["merges"] = [" ".join(merge) for merge in merges]
        if name in styles:
            write_json(OUT / name / "tokenizer.json", document)
            roles = {"bos_token": "<s>", "eos_token": "</s>"}
            write_json(OUT / name / "tokenizer_config.json", roles)
        write_gguf(
            OUT / f"{name}.gguf",
            "llama",
            model="gpt2",
            pre=name,
            tokens=[tokenizer.id_to_token(i) for i in range(tokenizer.get_vocab_size())],
            token_type=[1] * len(vocab) + [3] * len(CONTROLS) + [4] * 4,
            merges=[" ".join(merge) for merge in merges],
            bos_token_id=bos,
            eos_token_id=bos + 1,
        )
        paths = [name, f"{name}.gguf"] if name in styles else [f"{name}.gguf"]
        if name == "gpt-2":
            paths.append(write_vocab_and_merges(document))
        yield case(paths, tokenizer, bos if whole_words else -1)


def write_vocab_and_merges(document):
    folder = OUT / "vocab-and-merges"
    listed = {str(token["id"]): token for token in document["added_tokens"]}
    write_json(folder / "tokenizer_config.json", {"added_tokens_decoder": listed})
    (folder / "vocab.json").write_text(json.dumps(document["model"]["vocab"]) + "\n")
    (folder / "merges.txt").write_text(
        "\n".join(["#version: 0.2", *document["model"]["merges"], ""])
    )
    return folder.name


def train_sentencepiece():
    model = io.BytesIO()
    lines = [line for text in TEXTS[:8] for line in text.splitlines()]
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(lines),
        model_writer=model,
        model_type="bpe",
        vocab_size=430,
        byte_fallback=True,
        normalization_rule_name="identity",
        remove_extra_whitespaces=False,
        split_by_whitespace=False,
        minloglevel=2,
    )
    return model.getvalue()


def converted(processor):
    """The same model with a list of merges, as a tokenizer.json has it."""
    vocab = {processor.id_to_piece(i): i for i in range(processor.vocab_size())}
    halves = ((piece[:cut], piece[cut:]) for piece in vocab for cut in range(1, len(piece)))
    merges = [(left, right) for left, right in halves if left in vocab and right in vocab]
    tokenizer = Tokenizer(models.BPE(vocab, merges, unk_token="<unk>", byte_fallback=True))
    tokenizer.add_special_tokens(["<unk>", "<s>", "</s>"])
    tokenizer.post_processor = processors.TemplateProcessing("<s> $A", None, [("<s>", 1)])
    return tokenizer


def sentencepiece_fixtures():
    model = train_sentencepiece()
    processor = sentencepiece.SentencePieceProcessor(model_proto=model)
    (OUT / "sentencepiece").mkdir()
    (OUT / "sentencepiece/tokenizer.model").write_bytes(model)
    ids = range(processor.vocab_size())
    write_gguf(
        OUT / "sentencepiece.gguf",
        "llama",
        model="llama",
        tokens=[processor.id_to_piece(i) for i in ids],
        scores=[processor.get_score(i) for i in ids],
        token_type=[2, 3, 3] + [6 if processor.is_byte(i) else 1 for i in ids[3:]],
    )
    paths = ["sentencepiece", "sentencepiece.gguf"]
    yield {"paths": paths, "bos": 1, "plain": processor.encode(TEXTS)}

    spaces = normalizers.Replace(" ", "▁")
    for name in ("phi-3", "mistral", "gemma"):
        tokenizer = converted(processor)
        if name == "phi-3":
            tokenizer.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), spaces])
            stripping = [AddedToken("<|end|>", rstrip=True), AddedToken("<mask>", lstrip=True)]
            tokenizer.add_special_tokens(stripping)
        elif name == "mistral":
            tokenizer.pre_tokenizer = pre.Metaspace(prepend_scheme="first", split=False)
        else:
            tokenizer.normalizer = spaces
            tokenizer.pre_tokenizer = pre.Split(" ", "merged_with_previous")
            tokenizer.add_tokens(
                [AddedToken(t, normalized=False) for t in ("\n", "\n\n", "<tool>")]
            )
        write_json(OUT / name / "tokenizer.json", json.loads(tokenizer.to_str()))
        yield case([name], tokenizer, 1)

    tokenizer = converted(processor)
    tokenizer.normalizer = spaces
    write_gguf(
        OUT / "gemma4.gguf",
        "gemma4",
        model="gemma4",
        tokens=[processor.id_to_piece(i) for i in ids],
        token_type=[2, 3, 3] + [6 if processor.is_byte(i) else 1 for i in ids[3:]],
        merges=[" ".join(merge) for merge in json.loads(tokenizer.to_str())["model"]["merges"]],
        bos_token_id=1,
    )
    yield case(["gemma4.gguf"], tokenizer, 1)


def case(paths, tokenizer, bos):
    def encode(plain):
        tokenizer.encode_special_tokens = plain
        return [tokenizer.encode(text, add_special_tokens=False).ids for text in TEXTS]

    return {"paths": paths, "bos": bos, "controls": encode(False), "plain": encode(True)}


if __name__ == "__main__":
    shutil.rmtree(OUT, ignore_errors=True)
    OUT.mkdir(parents=True)
    cases = [*byte_level_fixtures(), *sentencepiece_fixtures()]
    write_json(OUT / "expected.json", {"texts": TEXTS, "cases": cases})
