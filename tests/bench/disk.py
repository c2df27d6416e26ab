"""Runs a model with RAM for only a share of its pack, and reports what the disk tier did.

Traffic is given twice: as Hearth counts it, and as the kernel does. The pack is dropped from the
page cache before each run, and what is back in it afterwards is counted.
"""

import argparse
import ctypes
import json
import mmap
import os
import subprocess
import sys
from pathlib import Path

PROMPT = "Explain how a bicycle's gears work, and why they help on a hill."
SHORT_RUN = 8  # as long as the warm-up of `bench`, or longer


def hearth(*words):
    """The JSON that a run prints, and its use of resources."""
    program = Path(os.environ.get("HEARTH_BUILD", "build")) / "hearth"
    with subprocess.Popen([program, *map(str, words), "--json"], stdout=subprocess.PIPE) as run:
        output = run.stdout.read()
        _, status, usage = os.wait4(run.pid, 0)
    if status:
        sys.exit(f"hearth {words[0]} failed")
    return json.loads(output), usage


def find_pack(model, sparsity):
    """A budget may have a pack of its own."""
    size = hearth("prepare", model, "--sparsity", sparsity)[0]["pack_bytes"]
    cache = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "hearth"
    packs = [path for path in cache.rglob("*.*") if path.stat().st_size == size]
    return max(packs, key=lambda path: path.stat().st_mtime)


def evict(pack):
    with pack.open("rb") as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def cached_bytes(pack):
    with pack.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY) as view:
        pages = ctypes.create_string_buffer(-(-len(view) // mmap.PAGESIZE))
        start = ctypes.c_void_p(ctypes.addressof(ctypes.c_char.from_buffer(view)))
        ctypes.CDLL(None).mincore(start, ctypes.c_size_t(len(view)), pages)
        return sum(page & 1 for page in pages.raw) * mmap.PAGESIZE


def megabytes(size):
    return f"{size / 1e6:.1f} MB"


def measure(model, pack, budget, sparsity, tokens):
    """Prints one level's figures, and returns its bytes a token and its speed."""
    options = ["-m", model, "--gpu", "off", "--ram", budget, "--sparsity", sparsity]
    plan, _ = hearth("plan", *options)
    runs = []
    for count in (SHORT_RUN, tokens):
        evict(pack)
        runs.append(hearth("bench", *options, "--prompt", 0, "--generate", count))
    (_, short), (result, usage) = runs
    by_kernel = (usage.ru_inblock - short.ru_inblock) * 512 / (tokens - SHORT_RUN)
    traffic = result["disk_bytes_per_token"]
    print(
        f"{sparsity}: {result['tokens_per_s']:.2f} tokens/s "
        f"(predicted {plan['predicted_tokens_per_s']:.2f}), context {plan['context']}\n"
        f"  from disk: {megabytes(traffic)} a token, {traffic / pack.stat().st_size:.1%} of the "
        f"pack (the kernel counts {megabytes(by_kernel)})\n"
        f"  peak memory {megabytes(usage.ru_maxrss * 1024)}; "
        f"{megabytes(cached_bytes(pack))} of the pack is in the page cache"
    )
    return traffic, result["tokens_per_s"]


def check_full_context(model, budget, sparsity):
    """Fills the context, which takes the most memory, and compares with a run from RAM."""
    options = ["-m", model, "--gpu", "off", "--sparsity", sparsity]
    context = hearth("plan", *options, "--ram", budget)[0]["context"]
    text = " ".join([PROMPT] * (context // 17))
    ask = ["ask", *options, "--context", context, "--no-save", "--raw", "--seed", 1]
    ask += ["--max-tokens", 24, text]
    tight, usage = hearth(*ask, "--ram", budget)
    roomy, _ = hearth(*ask)
    same, peak = tight["ids"] == roomy["ids"], usage.ru_maxrss * 1024
    print(
        f"{tight['prompt_tokens']} + {len(tight['ids'])} tokens: "
        f"{'the same' if same else 'ANOTHER'} reply as from RAM, peak memory {megabytes(peak)}"
    )
    return same and peak <= budget


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--share", type=float, default=0.7, help="of the pack that RAM may hold")
    parser.add_argument("--sparsity", default="safe")
    parser.add_argument("--tokens", type=int, default=64)
    args = parser.parse_args()
    pack, exact = find_pack(args.model, args.sparsity), find_pack(args.model, "off")
    size = pack.stat().st_size
    budget = int(size * args.share)
    print(f"pack {megabytes(size)}, budget {megabytes(budget)}")
    sparse = measure(args.model, pack, budget, args.sparsity, args.tokens)
    dense = measure(args.model, exact, budget, "off", args.tokens)
    print(
        f"{args.sparsity} reads {sparse[0] / dense[0]:.3f} of what dense does, "
        f"and is {sparse[1] / dense[1]:.2f} times as fast"
    )
    sys.exit(not check_full_context(args.model, budget, args.sparsity))


if __name__ == "__main__":
    main()
