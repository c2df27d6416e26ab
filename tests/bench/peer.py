"""Hearth beside llama.cpp and ik_llama.cpp: the same file and threads, alternating runs, medians.

Each peer runs at the settings that were fastest in a first round, which is not counted. Needs their
native builds in build/bin, and for the converter a Python with transformers. GGUF files and quality
figures are kept in the work folder, since making them takes far longer than the timing; delete
quality.json there to measure quality again.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
from functools import partial
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
CHUNKS = 8
LARGE, SMALL = "SmolLM2-1.7B-Instruct", "SmolLM2-135M-Instruct"
MIXTURE = "granite-3.1-1b-a400m-instruct"
SYNTHETIC = [
    ("qwen3.6-35b-a3b", "Q4_K_M"),
    ("qwen3.6-35b-a3b", "3-bit"),
    ("qwen3.6-27b", "Q4_K_M"),
    ("gpt-oss-20b", "MXFP4"),
]
LLAMA_SETTINGS = [["-fa", 0], ["-fa", 1]]
IK_SETTINGS = [["-fa", 1, "-rtr", 0], ["-fa", 1, "-rtr", 1], ["-fa", 0, "-rtr", 1]]


def run(*command):
    print("+", *command, file=sys.stderr, flush=True)
    done = subprocess.run([str(part) for part in command], capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr[-2000:])
    return done


class Bench:
    def __init__(self, options):
        self.options = options
        self.work = options.work
        self.work.mkdir(parents=True, exist_ok=True)

    def source(self, size):
        return self.options.models / size

    def tool(self, name, *arguments):
        return run(self.options.peer / "build/bin" / name, *arguments)

    def hearth(self, *arguments):
        threads = self.options.threads
        command = [self.options.hearth, *arguments, "--threads", threads, "--gpu", "off", "--json"]
        return json.loads(run(*command).stdout)

    def gguf(self, size, kind):
        path = self.work / f"{size}-{kind}.gguf"
        if path.exists():
            return path
        if (size, kind) in SYNTHETIC:
            os.environ["PYTHONPATH"] = str(self.options.peer / "gguf-py")
            words = [size, self.source(SMALL) / "tokenizer.json", path, "--mix", kind]
            run(sys.executable, ROOT / "tests/generators/synthetic_gguf.py", *words)
        elif kind == "F16":
            converter = self.options.peer / "convert_hf_to_gguf.py"
            run(sys.executable, converter, self.source(size), "--outtype", "f16", "--outfile", path)
        elif kind.endswith("-imatrix"):
            weighted = ["--imatrix", self.importance(size), self.gguf(size, "F16")]
            self.tool("llama-quantize", *weighted, path, kind.removesuffix("-imatrix"))
        else:
            self.tool("llama-quantize", self.gguf(size, "F16"), path, kind)
        return path

    def peer_reading(self, size, kind):
        text = ["-f", self.options.text, "-c", 512, "--chunks", CHUNKS]
        return ["-m", self.gguf(size, kind), *text, "-t", self.options.threads, "-fa", "off"]

    def importance(self, size):
        """From the chunks of the text that follow the scored ones, which flatters it."""
        path = self.work / f"{size}-importance.gguf"
        if not path.exists():
            later = ["--chunk", CHUNKS, "--no-ppl", "-o", path]
            self.tool("llama-imatrix", *self.peer_reading(size, "F16"), *later)
        return path

    def remembered(self, key, measure):
        path = self.work / "quality.json"
        if key not in (json.loads(path.read_text()) if path.exists() else {}):
            result = measure()
            known = json.loads(path.read_text()) if path.exists() else {}
            path.write_text(json.dumps({**known, key: result}, indent=1))
        return json.loads(path.read_text())[key]

    def peer_quality(self, size, kind):
        base = ["--kl-divergence-base", self.work / f"{size}-F16.logits"]

        def measure_base():
            log = self.tool("llama-perplexity", *self.peer_reading(size, "F16"), *base)
            found = re.search(r"Final estimate: PPL = ([\d.]+)", log.stdout + log.stderr)
            return {"perplexity": float(found[1]), "kl": 0}

        def measure():
            self.remembered(f"peer {size} F16", measure_base)
            log = self.tool(
                "llama-perplexity", *self.peer_reading(size, kind), *base, "--kl-divergence"
            )
            text = log.stdout + log.stderr
            return {
                "perplexity": float(re.search(r"Mean PPL\(Q\) +: +([\d.]+)", text)[1]),
                "kl": float(re.search(r"Mean +KLD: +([\d.]+)", text)[1]),
            }

        return self.remembered(f"peer {size} {kind}", measure)

    def own_quality(self, model, sparsity):
        def measure():
            against = ["--against", "f16"]
            text = [self.options.text, "--chunks", CHUNKS]
            result = self.hearth("eval", *text, "-m", model, "--sparsity", sparsity, *against)
            return {key: result.get(key) for key in ("perplexity", "kl", "kl_p99", "reference")}

        return self.remembered(f"hearth {model.name} {sparsity}", measure)

    def peer_speed(self, peer, settings, model, prompt, generate, depth):
        trial = ["-p", prompt, "-n", generate, *(["-d", depth] if depth else [])]
        if (prompt or depth) and peer == self.options.peer:
            trial.append("--no-warmup")  # which would read the whole prompt once more
        usual = ["-m", model, "-t", self.options.threads, "-r", 1, "-o", "json"]
        log = run(peer / "build/bin/llama-bench", *usual, *trial, *settings).stdout
        return float(re.search(r'"avg_ts": ([\d.]+)', log)[1])

    def own_speed(self, model, sparsity, prompt, generate, depth):
        trial = ["--prompt", prompt, "--generate", generate, "--depth", depth]
        result = self.hearth("bench", "-m", model, "--sparsity", sparsity, *trial)
        return result["prompt_tokens_per_s" if prompt else "tokens_per_s"]


# The name, the file, and (prompt, generate, depth).
CASES = [
    ("Decode, SmolLM2-1.7B Q4_0", (LARGE, "Q4_0"), (0, 48, 0)),
    ("Decode, SmolLM2-1.7B Q4_K_M", (LARGE, "Q4_K_M"), (0, 48, 0)),
    ("Decode, Granite MoE Q4_K_M", (MIXTURE, "Q4_K_M"), (0, 96, 0)),
    ("Decode, SmolLM2-135M Q8_0", (SMALL, "Q8_0"), (0, 128, 0)),
    ("Decode at depth 2,048, SmolLM2-1.7B Q4_0", (LARGE, "Q4_0"), (0, 32, 2048)),
    ("Prompt of 512, SmolLM2-1.7B Q4_K_M", (LARGE, "Q4_K_M"), (512, 0, 0)),
    ("Prompt of 512, Granite MoE Q4_K_M", (MIXTURE, "Q4_K_M"), (512, 0, 0)),
    *((f"Decode, synthetic {' '.join(file)}", file, (0, 64, 0)) for file in SYNTHETIC),
    *((f"Prompt of 512, synthetic {' '.join(file)}", file, (512, 0, 0)) for file in SYNTHETIC),
]


def medians(runners, rounds):
    """Each runner is called once a round, so that all meet the same noise."""
    results = [[runner() for runner in runners] for _ in range(rounds)]
    print("  rounds:", [[round(x, 1) for x in row] for row in results], file=sys.stderr)
    return [statistics.median(column) for column in zip(*results, strict=True)]


def print_case(bench, name, file, trial):
    options, model = bench.options, bench.gguf(*file)
    peers = [(options.peer, LLAMA_SETTINGS)]
    if options.ik and not trial[2]:  # its llama-bench has no depth
        peers.append((options.ik, IK_SETTINGS))
    runners = [partial(bench.own_speed, model, "auto", *trial)]
    for peer, choices in peers:
        ways = [partial(bench.peer_speed, peer, choice, model, *trial) for choice in choices]
        runners.append(max(ways, key=lambda way: way()))
    own, *others = medians(runners, options.rounds)
    cells = [f"{other:.1f} | {own / other:.2f}" for other in others] + ["|"] * (2 - len(others))
    print(f"| {name} | {own:.1f} |", " | ".join(cells), "|", flush=True)


def print_planted(bench):
    levels = [partial(bench.own_speed, bench.options.planted, s, 0, 48, 0) for s in ("auto", "off")]
    sparse, dense = medians(levels, bench.options.rounds)
    print(f"\nPlanted ReLU (synthetic): {sparse:.1f} tokens/s, {sparse / dense:.2f} times dense")


def print_quality(bench):
    rows = {f"Hearth q4, {s}": bench.own_quality(bench.source(LARGE), s) for s in ("auto", "safe")}
    for kind in ("Q4_0", "Q4_K_M", "Q4_K_M-imatrix"):
        rows[f"llama.cpp {kind}"] = bench.peer_quality(LARGE, kind)
    print("\n| Weights | KL from f16 | Perplexity |\n|---|---|---|")
    for name, quality in rows.items():
        print(f"| {name} | {quality['kl']:.3f} | {quality['perplexity']:.2f} |")


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", type=Path, required=True, help="llama.cpp's folder")
    parser.add_argument("--ik", type=Path, help="ik_llama.cpp's folder")
    parser.add_argument("--models", type=Path, required=True, help="holds the models' folders")
    parser.add_argument("--text", type=Path, help="WikiText-2's test set; without it, speed only")
    parser.add_argument("--planted", type=Path, help="the planted OPT's folder")
    parser.add_argument("--hearth", type=Path, default=ROOT / "build/hearth")
    parser.add_argument("--work", type=Path, default=ROOT / "build/peer")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--only", default="", help="a pattern that a case's name must hold")
    return parser.parse_args()


def main():
    bench = Bench(parse_options())
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    print(f"{processor[1] if processor else 'This CPU'}, {bench.options.threads} threads\n")
    print("| Tokens/s | Hearth | llama.cpp | Ratio | ik_llama.cpp | Ratio |\n" + "|---" * 6 + "|")
    for case in CASES:
        if re.search(bench.options.only, case[0]):
            print_case(bench, *case)
    if bench.options.planted:
        print_planted(bench)
    if bench.options.text:
        print_quality(bench)


if __name__ == "__main__":
    main()
