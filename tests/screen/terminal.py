"""The chat in a real tmux, on a socket and in a home folder of its own."""

import json
import os
import re
import shlex
import sqlite3
import subprocess
import tempfile
import time
import unittest
from contextlib import closing
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("HEARTH_BUILD", ROOT / "build"))
PATIENCE_S = float(os.environ.get("SCREEN_PATIENCE", 60))

# In a scripted reply; see scripted.c.
WAIT, FAIL, THINK = "\1", "\2", "\3"


class Home:
    """A user's folders, and the script that the scripted engine reads there."""

    def __init__(self, program="hearth-scripted"):
        self.program = BUILD / program
        self.folder = tempfile.TemporaryDirectory(prefix="hearth-")
        self.home = Path(self.folder.name)
        kept = ("PATH", "ASAN_OPTIONS", "UBSAN_OPTIONS", "TSAN_OPTIONS")
        self.env = {name: os.environ[name] for name in kept if name in os.environ}
        self.env |= {"HOME": str(self.home), "SCRIPT": str(self.home), "LANG": "C.UTF-8"}
        self.env |= {"HF_HUB_OFFLINE": "1", "CUDA_VISIBLE_DEVICES": "", "SHELL": "/bin/sh"}

    def write(self, name, contents):
        """Whole or not at all, since the program may be looking."""
        path = self.home / name
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = self.home / ".partial"
        draft.write_bytes(contents.encode() if isinstance(contents, str) else contents)
        return draft.rename(path)

    def use_own_models(self):
        """Shares the downloads and preparations of whoever runs this."""
        cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "hearth/models"
        cache.mkdir(parents=True, exist_ok=True)
        (self.home / ".cache/hearth").mkdir(parents=True)
        (self.home / ".cache/hearth/models").symlink_to(cache)

    def go(self):
        self.write("go", "")

    def requests(self):
        path = self.home / "requests"
        lines = path.read_text().split("\n")[:-1] if path.exists() else []
        return [json.loads(line) for line in lines]

    def run(self, *words):
        """The output of another of the program's commands."""
        options = {"env": self.env, "cwd": self.home, "encoding": "utf-8"}
        return subprocess.check_output([self.program, *words], **options)

    def stored(self, chat=1):
        """The texts of a chat's current branch."""
        shown = json.loads(self.run("chats", "show", str(chat), "--json"))
        return [message["content"] for message in shown["messages"]]

    def add_chat(self, *texts):
        roles = ("user", "assistant")
        messages = [{"role": roles[i % 2], "content": text} for i, text in enumerate(texts)]
        self.run("chats", "import", self.write("import.json", json.dumps(messages)))

    def query(self, sql):
        with closing(sqlite3.connect(self.home / ".local/share/hearth/chats.db")) as db:
            return db.execute(sql).fetchall()

    def close(self):
        self.folder.cleanup()


def wait_until(condition, explain=lambda: ""):
    deadline = time.monotonic() + PATIENCE_S
    pause = 0.002
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"waited too long {explain()}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.1)
    return result


def has_ended(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "Z"
    except (FileNotFoundError, ProcessLookupError):
        return True


class Terminal(Home):
    def __init__(self, program="hearth-scripted"):
        super().__init__(program)
        self.starts = 0
        self.pid = None

    def tmux(self, *words, **options):
        command = ["tmux", "-u", "-f", "/dev/null", "-S", self.home / f"tmux{self.starts}", *words]
        return subprocess.check_output(command, env=self.env, cwd=self.home, **options).decode()

    def open(self, command, size=(80, 24)):
        self.hang_up()
        self.starts += 1
        width, height = map(str, size)
        self.tmux("new-session", "-d", "-x", width, "-y", height, command)

    def command(self, *words, **variables):
        """For a shell: runs the program, leaving its process id in a file."""
        variables = {"TERM": "tmux-256color"} | variables
        settings = [f"{name}={value}" for name, value in variables.items()]
        program = ["env", *settings, str(self.program), *map(str, words)]
        return shlex.join(["sh", "-c", 'echo $$ > pid; exec "$@"', "sh", *program])

    def start(self, *words, model="tiny", size=(80, 24), ready=" q4", **variables):
        words += ("-m", model) if model else ()
        self.open(self.command(*words, **variables) + '; echo "exit $?"; exec cat', size)
        self.see(ready)
        self.pid = int((self.home / "pid").read_text())

    def hang_up(self):
        if self.starts and (self.home / f"tmux{self.starts}").exists():
            self.tmux("kill-server")
            (self.home / f"tmux{self.starts}").unlink()
        if self.pid:
            wait_until(lambda: has_ended(self.pid))
            self.pid = None

    def close(self):
        self.hang_up()
        super().close()

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    def type(self, text):
        """Sends the bytes as they are."""
        data = text.encode() if isinstance(text, str) else text
        self.tmux("send-keys", "-H", *(f"{byte:x}" for byte in data))

    def enter(self, text):
        self.type(text + "\r")

    def paste(self, text):
        self.tmux("load-buffer", "-", ";", "paste-buffer", "-p", "-d", input=text.encode())

    def resize(self, width, height):
        self.tmux("resize-window", "-x", str(width), "-y", str(height))

    def state(self, template):
        return self.tmux("display-message", "-p", template).strip()

    def text(self, colours=False):
        return self.tmux("capture-pane", "-p", *(["-e", "-N"] if colours else []))

    def until(self, condition, what="", colours=False):
        """The first screen that meets the condition."""

        def look():
            screen = self.text(colours)
            return condition(screen) and screen

        return wait_until(look, lambda: f"for {what}:\n{self.text()}")

    def see(self, *texts, without=()):
        def shows(screen):
            return all(t in screen for t in texts) and not any(t in screen for t in without)

        return self.until(shows, f"{texts} without {without}")

    def match(self, pattern, colours=False):
        screen = self.until(lambda s: re.search(pattern, s, re.M), pattern, colours)
        return re.search(pattern, screen, re.M)

    @staticmethod
    def draft(screen):
        below = re.split(r"^[─-].*[─-]$", screen.rstrip("\n"), flags=re.M)[-1]
        return [row[3:] for row in below.split("\n")[1:-1]]

    def see_draft(self, *rows):
        """Waits until the rows between the rule and the hints are these."""
        return self.until(lambda screen: self.draft(screen) == list(rows), f"the draft {rows}")

    def say(self, text, reply=None):
        """Sends a message, and waits for the whole reply."""
        count, before = len(self.requests()), self.text()
        if reply is not None:
            self.write("reply", reply)
        self.enter(text)
        wait_until(lambda: len(self.requests()) > count, self.text)
        if WAIT not in (reply or ""):
            last_stop = "SELECT stop FROM messages ORDER BY id DESC LIMIT 1"
            wait_until(lambda: self.query(last_stop) != [(None,)], self.text)

            def is_sent(screen):
                typed = "".join(self.draft(screen)[:1])
                return screen != before and not (typed and text.startswith(typed))

            self.until(is_sent, "the sending")  # a reply can be stored before any of it is drawn
            return self.see(without=["Ctrl-C stop", "▌"])

    def quit(self):
        self.press("C-e", "C-u", "C-d")
        return self.see("exit 0")


class ScreenTest(unittest.TestCase):
    program = "hearth-scripted"

    def setUp(self):
        self.t = Terminal(self.program)
        self.addCleanup(self.t.close)
