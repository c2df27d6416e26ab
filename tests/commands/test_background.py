"""Behind the chat: the child that prepares the model, and the pack that it leaves."""

import fcntl
import os
import pty
import signal
import threading
from pathlib import Path

from harness import CommandTest, model

PACKS = (".draft", ".pack", ".records")


def state(pid):
    """A process's state as a letter; "Z" once it has ended."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[0]
    except OSError:
        return "Z"


def children(pid):
    found = []
    for stat in Path("/proc").glob("[0-9]*/stat"):
        try:
            if int(stat.read_text().rsplit(")", 1)[1].split()[1]) == pid:
                found.append(int(stat.parent.name))
        except OSError:
            continue
    return found


class Background(CommandTest):
    def open_chat(self, *words):
        self.keyboard, terminal = pty.openpty()
        self.addCleanup(os.close, self.keyboard)
        self.env |= {"LINES": "24", "COLUMNS": "200"}
        self.chat = self.start(model(), *words, stdin=terminal, stdout=terminal, stderr=terminal)
        os.close(terminal)
        self.shown = bytearray()
        threading.Thread(target=self.watch, args=[os.dup(self.keyboard)], daemon=True).start()

    def watch(self, screen):
        try:
            while chunk := os.read(screen, 65536):
                self.shown += chunk
        except OSError:
            pass
        os.close(screen)

    def type(self, keys):
        os.write(self.keyboard, keys.encode())

    def hold_back_preparation(self):
        """Makes a draft, and takes the lock that the child will then wait for."""
        self.hearth("prepare", model(), "--sparsity", "off")
        [draft_lock] = self.cache.rglob("draft.lock")
        lock = draft_lock.with_name("prepare.lock").open("w")
        self.addCleanup(lock.close)
        fcntl.flock(lock, fcntl.LOCK_EX)
        return lock

    def child(self):
        return self.wait_until(lambda: children(self.chat.pid))[0]

    def mapped_packs(self):
        lines = Path(f"/proc/{self.chat.pid}/maps").read_text().splitlines()
        return {line.split(None, 5)[5] for line in lines if line.endswith(PACKS)}

    def chat_until_the_final_pack(self):
        lock = self.hold_back_preparation()
        self.open_chat("--max-tokens", 100, "--sparsity", "fast", "--temperature", 0)
        self.child()
        self.type("One\r")
        self.assertEqual(self.wait_until(lambda: self.stored_reply(1))["figures"]["computed"], 1)
        lock.close()
        self.wait_until(lambda: [Path(path).suffix for path in self.mapped_packs()] == [".records"])

    def test_a_change_of_sparsity_brings_the_pack_that_suits_it(self):
        self.open_chat()
        for keys, suffix in (
            ("", ".pack"),
            ("/sparsity safe\r", ".records"),
            ("/sparsity auto\r", ".pack"),
        ):
            self.type(keys)
            self.wait_until(lambda s=suffix: [Path(p).suffix for p in self.mapped_packs()] == [s])

    def test_the_final_pack_takes_over_between_turns(self):
        self.chat_until_the_final_pack()
        self.type("Two\r")
        self.assertLess(self.wait_until(lambda: self.stored_reply(3))["figures"]["computed"], 1)
        self.type("/quit\r")
        self.finish(self.chat)
        self.assertGreater(self.ask("-c", "Three", "--sparsity", "fast")["cached_tokens"], 200)

    def test_the_chat_is_read_again_with_the_final_pack_before_it_is_needed(self):
        self.chat_until_the_final_pack()
        threads = Path(f"/proc/{self.chat.pid}/task").iterdir  # the old pool's may yet end
        self.wait_until(lambda: all(state(t.name) == "S" for _ in range(50) for t in threads()))
        self.type("/quit\r")
        self.finish(self.chat)
        self.assertGreater(self.ask("-c", "Two", "--sparsity", "fast")["cached_tokens"], 100)

    def stored_reply(self, index):
        """That message of the chat, once it has ended."""
        if not self.json("chats", "list")["chats"]:
            return None
        messages = self.json("chats", "show", 1)["messages"]
        return messages[index] if len(messages) > index and messages[index].get("stop") else None

    def test_the_child_pauses_during_a_reply_and_dies_with_the_chat(self):
        self.hold_back_preparation()
        self.open_chat("--context", 200_000)
        child = self.child()
        self.type("One\r")
        self.wait_until(lambda: state(child) == "T")
        self.type("/stop\r")
        self.wait_until(lambda: state(child) in "RS")
        self.type("Two\r")
        self.wait_until(lambda: state(child) == "T")
        self.chat.kill()
        self.wait_until(lambda: state(child) == "Z")

    def test_a_child_that_fails_is_reported_and_the_chat_goes_on(self):
        self.hold_back_preparation()
        self.open_chat("--max-tokens", 5)
        os.kill(self.child(), signal.SIGKILL)
        self.wait_until(lambda: b"failed" in self.shown)
        self.type("One\r")
        self.wait_until(lambda: self.stored_reply(1))
        self.assertEqual(children(self.chat.pid), [])

    def test_one_chats_words_are_never_saved_as_anothers_context(self):
        self.open_chat("--max-tokens", 5, "--sparsity", "off", "--context", 64)
        self.wait_until(self.mapped_packs)
        self.type("A secret\r")
        self.wait_until(lambda: self.stored_reply(1))
        self.type(f"/new\r{'1' * 100}\r")
        self.wait_until(lambda: b"/context" in self.shown)
        self.type("\x15/quit\r")  # what was too long is back in the draft
        self.finish(self.chat)
        self.assertEqual(len(self.json("chats")["chats"]), 1)
        self.assertEqual([path.name for path in self.cache.glob("contexts/*")], ["1.kv"])

    def test_a_deleted_chat_leaves_no_context_behind(self):
        self.open_chat("--max-tokens", 5, "--sparsity", "off")
        self.wait_until(self.mapped_packs)
        self.type("One\r")
        self.wait_until(lambda: self.stored_reply(1))
        self.hearth("chats", "rm", 1)
        self.type("/quit\r")
        self.finish(self.chat)
        self.assertEqual(list(self.cache.glob("contexts/*")), [])
