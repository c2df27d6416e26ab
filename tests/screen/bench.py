"""bench.py [--chats DATABASE] [--model MODEL]: how the screen answers, and what it costs.

The program runs on a bare pseudo-terminal, so that times and bytes are its own. Only the cost of
the panel and audits needs a real model; the rest runs on the scripted engine.
"""

import argparse
import fcntl
import json
import os
import pty
import random
import select
import shutil
import statistics
import struct
import termios
import time
from pathlib import Path

from terminal import WAIT, Home

LARGE, SMALL = (160, 48), (80, 24)
F2, PAGE_UP = "\033OQ", "\033[5~"
WORDS = (
    "the model computes only those neurons which are likely to fire and skips all others".split()
)


def prose(size, chance):
    text = ""
    while len(text) < size:
        text += " ".join(chance.choices(WORDS, k=60)).capitalize() + ".\n\n"
    return text


def code(size, chance):
    text = "```c\n"
    while len(text) < size:
        a, b, c = chance.sample(WORDS, 3)
        text += (
            " " * 4 * chance.randint(0, 2)
            + f'if ({a} > {chance.randint(0, 99)}) return {b}("{c}", 1);\n'
        )
    return text


class Chat:
    def __init__(self, home, *words, size=LARGE, ready=" q4"):
        self.pid, self.terminal = pty.fork()
        if not self.pid:
            fcntl.ioctl(0, termios.TIOCSWINSZ, struct.pack("4H", size[1], size[0], 0, 0))
            environment = home.env | {"TERM": "xterm-256color"}
            os.execve(home.program, [home.program, "--theme", "dark", *words], environment)
        self.answer("", ready)

    def read(self, seconds):
        """What arrives in that time."""
        end, data = time.monotonic() + seconds, b""
        while select.select([self.terminal], [], [], max(0, end - time.monotonic()))[0]:
            data += os.read(self.terminal, 1 << 16)
        return data

    def answer(self, keys, expected=""):
        """Milliseconds from the keys until the expected text, or any, is written."""
        self.read(0)
        start, data = time.monotonic(), b""
        os.write(self.terminal, keys.encode())
        while not data or expected.encode() not in data:
            data += os.read(self.terminal, 1 << 16)
        return (time.monotonic() - start) * 1000

    def answers(self, keys):
        times = []
        for key in keys:
            self.read(0.05)
            times.append(self.answer(key))
        return times

    def processor_seconds(self):
        """Of the screen's own thread."""
        return int(Path(f"/proc/{self.pid}/schedstat").read_text().split()[0]) / 1e9

    def wakings(self):
        tasks = Path(f"/proc/{self.pid}/task").iterdir()
        return sum(int((task / "schedstat").read_text().split()[2]) for task in tasks)

    def hang_up(self):
        start = time.monotonic()
        os.close(self.terminal)
        os.waitpid(self.pid, 0)
        return (time.monotonic() - start) * 1000


def show(name, figure, target=""):
    print(f"{name:<52}{figure:<40}{target}", flush=True)


def spread(times):
    return f"median {statistics.median(times):.1f} ms, worst {max(times):.1f} ms"


def echo_times(chat):
    times = []
    for letter in "абвгдежзик" * 6:
        chat.read(0.023)
        times.append(chat.answer(letter, letter))
    return times


def stream(home, name, write, size=LARGE, before=0, rate=50, words=()):
    """Measures while the reply goes on at `rate` tokens/s, after `before` bytes of it."""
    text = write(before + 40_000, random.Random(1))
    cut = text.index("\n", before + 3000) + 1
    home.write("pace", "0")
    home.write("reply", f"{text[:cut]}READY\n{WAIT}{text[cut:]}")
    chat = Chat(home, "-m", "gpu-deep", *words, size=size)
    chat.answer("Go\r", "READY")
    home.write("pace", str(1 / rate))
    home.go()
    chat.read(1)
    seconds, start = 4, chat.processor_seconds()
    kilobytes = len(chat.read(seconds)) / 1000 / seconds
    share = (chat.processor_seconds() - start) / seconds
    show(
        f"{name}, {size[0]}x{size[1]}, {rate} tokens/s",
        f"{kilobytes:.1f} KB/s, {share:.1%} of a core",
        "under 10 KB/s",
    )
    show("  a key is echoed", spread(echo_times(chat)), "within 20 ms")
    return chat


def streaming(home):
    for name, write, options in [
        ("prose", prose, {"size": SMALL}),
        ("prose", prose, {}),
        ("code", code, {}),
        ("code", code, {"rate": 200}),
        ("prose after 100 KB", prose, {"before": 100_000}),
    ]:
        stream(home, name, write, **options).hang_up()
    chat = stream(home, "code after 100 KB", code, before=100_000)
    show("leaving when the connection drops", f"{chat.hang_up():.0f} ms", "within 2 s")


def scrolling(home):
    chance = random.Random(2)
    for name, texts in [
        ("a short chat", [prose(1000, chance) for _ in range(80)]),
        ("2,000 messages", [prose(1000, chance) for _ in range(2000)]),
        ("a 100 KB reply", ["Go", prose(100_000, chance)]),
    ]:
        home.add_chat(*texts)
        chat = Chat(home, "-m", "gpu-deep", "-c")
        times = chat.answers([PAGE_UP] * 20)
        show(f"a page up in {name}", spread(times))
        if len(texts) == 2000:
            chat.read(1)
            before = chat.wakings()
            written = len(chat.read(3))
            show("idle for 3 s", f"{chat.wakings() - before} wakings, {written} bytes", "none")
            chat.hang_up()
            chat = stream(home, "prose after 2,000 messages", prose, words=["-c"])
        chat.hang_up()


def listing(home, database):
    folder = home.home / "many/hearth"
    folder.mkdir(parents=True)
    shutil.copy(database, folder / "chats.db")
    home.env["XDG_DATA_HOME"] = str(folder.parent)
    chat = Chat(home, "-m", "tiny")
    chat.read(0.2)
    show("opening the list of chats", f"{chat.answer(F2):.1f} ms", "within 100 ms")
    times = chat.answers("there and\025c++ with\025zq")
    show("each key of a search", spread(times), "within 100 ms")
    chat.hang_up()


def watching(model, rounds):
    """The chat with its panel against `ask` with no audits, in turns, on the same greedy reply."""
    real, bare = Home("hearth"), Home("hearth-unwatched")
    words = ["-m", model, "--temperature", "0", "--max-tokens", "128"]
    question = "Tell me a long story about a lighthouse."
    for home in (real, bare):
        home.use_own_models()
    real.run("prepare", "-m", model)
    costs = []
    for number in range(1, rounds + 1):
        without = json.loads(bare.run("ask", *words, "--no-save", "--json", question))
        chat = Chat(real, *words, ready="sparsity")
        chat.answer(question + "\r")
        sql = f"SELECT tokens_per_s FROM messages WHERE id = {2 * number} AND stop IS NOT NULL"
        while chat.read(1) or not real.query(sql):
            pass
        chat.hang_up()
        costs.append(1 - real.query(sql)[0][0] / without["tokens_per_s"])
    figure = f"{statistics.median(costs):.1%} ({min(costs):.1%} to {max(costs):.1%})"
    show(f"tokens/s lost to the panel and audits, {rounds} rounds", figure, "under 3%")


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--chats")
    parser.add_argument("--model")
    parser.add_argument("--rounds", type=int, default=9)
    arguments = parser.parse_args()
    if arguments.model:
        return watching(arguments.model, arguments.rounds)
    home = Home()
    streaming(home)
    scrolling(home)
    if arguments.chats:
        listing(home, arguments.chats)


if __name__ == "__main__":
    main()
