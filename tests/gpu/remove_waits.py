"""Takes each wait out of the CUDA host code in turn, and checks that the ordering tests then fail.

Usage: remove_waits.py COMPILE LINK, where COMPILE turns {source} into {object} and LINK makes
{program} of {object} and the suite.
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

WAIT = re.compile(
    r"CARD_DO\([^;]*(Synchronize|WaitEvent)[^;]*\);"
    r"|(?<!void )\b(uploader_follow_work|uploader_deliver|wait_for_work|card_drain)\([^;{]*\);"
)
FILES = ["uploader.c", "device.c", "exchange.c", "ffn.c", "experts.c", "moves.c", "stages.c"]

# These keep every result right, but have the CPU start only when the GPU has finished.
SERIALIZING = [
    ("cuda/exchange.c", "cuEventSynchronize, d->sent", "cuStreamSynchronize, g->work"),
    (
        "engine/run/forward.c",
        "    gpu->sharing->send(gpu, layer);\n    gpu->ops->ffn(gpu, layer, false);\n",
        "    gpu->ops->ffn(gpu, layer, false);\n    gpu->sharing->send(gpu, layer);\n",
    ),
]


def mutants():
    for name in FILES:
        text = Path("cuda", name).read_text()
        for wait in WAIT.finditer(text):
            line = text.count("\n", 0, wait.start()) + 1
            yield (
                f"cuda/{name}:{line} without {wait[0]}",
                text[: wait.start()] + ";" + text[wait.end() :],
            )
    for path, old, new in SERIALIZING:
        text = Path(path).read_text()
        if old not in text:
            sys.exit(f"{path} has changed: bring SERIALIZING in {__file__} up to date")
        yield f"{path} serialized", text.replace(old, new)


def passes(text, commands, folder):
    paths = {
        "source": folder / "mutant.c",
        "object": folder / "mutant.o",
        "program": folder / "run",
    }
    paths["source"].write_text(text)
    for command in commands:
        subprocess.run(command.format(**paths), shell=True, check=True)
    names = "@(ordering|moves)/!(results_are_wrong*)"
    tests = [paths["program"], "--filter", names, "--fail-fast"]
    return subprocess.run(tests, capture_output=True, check=False).returncode == 0


def main():
    with tempfile.TemporaryDirectory() as folder:
        if not passes(Path("cuda/ffn.c").read_text(), sys.argv[1:], Path(folder)):
            sys.exit("the ordering tests fail with nothing removed")
        missed = 0
        for what, text in mutants():
            survived = passes(text, sys.argv[1:], Path(folder))
            print("MISSED" if survived else "caught", what, flush=True)
            missed += survived
    sys.exit(1 if missed else 0)


if __name__ == "__main__":
    main()
