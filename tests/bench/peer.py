"""Hearth beside llama.cpp: the same threads, alternating runs, medians, and KL beside each speed.

Needs a native build of llama.cpp in PEER/build/bin, and for its converter a Python with
transformers and gguf. GGUF files and quality figures are kept in the work folder, since making
them takes far longer than the timing; delete quality.json there to measure quality again.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
CHUNKS = 8
LARGE, SMALL = "1.7B", "135M"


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
        return self.options.models / f"SmolLM2-{size}-Instruct"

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
        if kind == "F16":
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
        """A GGUF file has no f16 to be measured against, so it gets a perplexity alone."""

        def measure():
            against = [] if model.suffix == ".gguf" else ["--against", "f16"]
            text = [self.options.text, "--chunks", CHUNKS]
            result = self.hearth("eval", *text, "-m", model, "--sparsity", sparsity, *against)
            return {key: result.get(key) for key in ("perplexity", "kl", "kl_p99", "reference")}

        return self.remembered(f"hearth {model.name} {sparsity}", measure)

    def peer_speed(self, model, prompt, generate, depth):
        """With and without flash attention, since either may be the faster."""
        trial = ["-p", prompt, "-n", generate, "-d", depth, "-fa", "0,1", "-r", 1, "-o", "json"]
        log = self.tool("llama-bench", "-m", model, "-t", self.options.threads, *trial)
        return json.loads(log.stdout)

    def own_speed(self, model, sparsity, prompt, generate, depth):
        trial = ["--prompt", prompt, "--generate", generate, "--depth", depth]
        return self.hearth("bench", "-m", model, "--sparsity", sparsity, *trial)


def cases(bench):
    """Name, target, the peer's file, our model and sparsity, and (prompt, generate, depth)."""
    q4, q4k, q8 = (LARGE, "Q4_0"), (LARGE, "Q4_K_M"), (SMALL, "Q8_0")
    decode = (0, 64, 0)
    yield "Decode, the same Q4_0 file", 1.2, q4, bench.gguf(*q4), "off", decode
    yield "Decode, the same Q4_K_M file", 1.3, q4k, bench.gguf(*q4k), "off", decode
    yield "Decode at depth 2,048, Q4_0", 1.3, q4, bench.gguf(*q4), "off", (0, 32, 2048)
    yield "Prompt of 512 tokens, Q4_0", 1.5, q4, bench.gguf(*q4), "off", (512, 0, 0)
    yield "Decode, our q4 at `safe`, against Q4_K_M", 1.5, q4k, bench.source(LARGE), "safe", decode
    yield "Decode, our q4 dense, against Q4_0", 1.0, q4, bench.source(LARGE), "off", decode
    if bench.options.planted:
        yield "Decode, planted ReLU (synthetic)", 2.7, q4, bench.options.planted, "safe", decode
    yield "Decode, SmolLM2-135M, q8 against Q8_0", 1.2, q8, bench.source(SMALL), "off", (0, 128, 0)


def time_case(bench, peer_file, model, sparsity, trial):
    rounds = bench.options.deep_rounds if trial[2] else bench.options.rounds
    peers, owns = [], []
    for _ in range(rounds):
        owns.append(bench.own_speed(model, sparsity, *trial))
        peers.append(bench.peer_speed(bench.gguf(*peer_file), *trial))
    peer = max(statistics.median(row[i]["avg_ts"] for row in peers) for i in range(2))
    if model == bench.options.planted:  # as if the peer read this model's dense bytes
        dense = bench.own_speed(model, "off", 0, 1, 0)["bytes_per_token"]
        peer *= peers[0][0]["model_size"] / dense
    if trial[0]:
        return statistics.median(own["prompt_tokens_per_s"] for own in owns), peer, None
    shares = [o["tokens_per_s"] * o["bytes_per_token"] / o["memory_gb_per_s"] / 1e9 for o in owns]
    return statistics.median(own["tokens_per_s"] for own in owns), peer, statistics.median(shares)


def describe(quality):
    kl = f"KL {quality['kl']:.4f}, " if quality["kl"] is not None else ""
    return f"{kl}perplexity {quality['perplexity']:.3f}"


def print_row(bench, name, target, peer_file, model, sparsity, trial):
    qualities = ["", ""]
    if bench.options.text and model != bench.options.planted:
        qualities = [bench.own_quality(model, sparsity), bench.peer_quality(*peer_file)]
        qualities = [describe(quality) for quality in qualities]
    own, peer, share = time_case(bench, peer_file, model, sparsity, trial)
    verdict = f"{target}" if own / peer >= target else f"{target}, missed"
    cells = [name, f"{own:.1f}", f"{peer:.1f}", f"{own / peer:.2f}", verdict]
    print("|", " | ".join([*cells, f"{share:.0%}" if share else "", *qualities]), "|", flush=True)


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", type=Path, required=True, help="llama.cpp's folder")
    parser.add_argument("--models", type=Path, required=True, help="holds SmolLM2-*-Instruct")
    parser.add_argument("--text", type=Path, help="WikiText-2's test set; without it, speed only")
    parser.add_argument("--planted", type=Path, help="the planted OPT's folder")
    parser.add_argument("--hearth", type=Path, default=ROOT / "build/hearth")
    parser.add_argument("--work", type=Path, default=ROOT / "build/peer")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--deep-rounds", type=int, default=3, help="for the slow, deep case")
    parser.add_argument("--only", default="", help="a pattern that a case's name must hold")
    return parser.parse_args()


def main():
    bench = Bench(parse_options())
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    print(f"{processor[1] if processor else 'This CPU'}, {bench.options.threads} threads\n")
    columns = "Case|Hearth, tokens/s|llama.cpp|Ratio|Target|Of a plain read|Hearth|llama.cpp"
    print("|", columns.replace("|", " | "), "|\n" + "|---" * 8 + "|")
    for case in cases(bench):
        if re.search(bench.options.only, case[0]):
            print_row(bench, *case)
    if bench.options.text:
        weighted = bench.peer_quality(LARGE, "Q4_K_M-imatrix")
        print(f"\nllama.cpp's Q4_K_M with an importance matrix: {describe(weighted)}")


if __name__ == "__main__":
    main()
