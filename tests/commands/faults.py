"""Kills and full disks, at each call that changes a file; see tests/faults/faults.c.

FAULT_POINTS is the number of random points to try for each job, or "all": 50 kills a job, and
every write failing in turn. FAULT_SEED repeats a choice of points.
"""

import contextlib
import os
import pty
import random
import shutil
import signal
import sqlite3
from collections import namedtuple

from harness import BUILD, PATIENCE_S, ROOT, model
from test_hub import HubTest

POINTS = os.environ.get("FAULT_POINTS", "2")
SEED = int(os.environ.get("FAULT_SEED", 1))
KILLS_A_JOB = 50
CORPUS_BYTES = 9000
FIXTURE = ROOT / "tests/fixtures/chats/0.1.0.db"

Run = namedtuple("Run", "reached status output errors")


class Faults(HubTest):
    def setUp(self):
        super().setUp()
        self.disk, self.before = self.home / "disk", self.home / "before"
        self.cache, self.data = self.disk / "cache/hearth", self.disk / "data/hearth"
        self.data.mkdir(parents=True)
        self.env |= {
            "XDG_CACHE_HOME": str(self.cache.parent),
            "XDG_DATA_HOME": str(self.data.parent),
            "LD_PRELOAD": str(BUILD / "faults.so"),
            "ASAN_OPTIONS": self.env.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0",
            "FAULT_FOLDER": str(self.disk),
            "FAULT_MARK": str(self.home / "reached"),
        }

    def sql(self, query):
        with contextlib.closing(sqlite3.connect(self.data / "chats.db")) as database, database:
            return database.execute(query).fetchall()

    def spoil(self, words, kind, call):
        """Runs the job on the disk as it was at first."""
        shutil.rmtree(self.disk)
        shutil.copytree(self.before, self.disk)
        mark = self.home / "reached"
        mark.unlink(missing_ok=True)
        self.env |= {"FAULT_KIND": kind, "FAULT_AT": str(call)}
        with self.start(*words) as process:
            del self.env["FAULT_AT"]
            output, errors = process.communicate(timeout=PATIENCE_S)
        return Run(mark.exists(), process.returncode, output, errors.decode())

    def count_calls(self, words):
        low, high = 0, 64
        while self.spoil(words, "kill", high).reached:
            low, high = high, high * 2
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (
                (middle, high) if self.spoil(words, "kill", middle).reached else (low, middle)
            )
        return low

    def points(self, calls):
        choose = random.Random(SEED)
        every = range(1, calls + 1)
        kills = KILLS_A_JOB if POINTS == "all" else int(POINTS)
        shuffled = choose.sample(every, calls) * kills
        failures = every if POINTS == "all" else choose.sample(every, int(POINTS))
        return [("kill", call) for call in shuffled[:kills]] + [
            (kind, call) for call in failures for kind in ("once", "full")
        ]

    def survive(self, words, recover):
        """Spoils the job at each point, and has `recover` look at what is left."""
        shutil.copytree(self.disk, self.before)
        calls = self.count_calls(words)
        self.assertGreater(calls, 10)
        reached = {"kill": 0, "once": 0, "full": 0}
        for kind, call in self.points(calls):
            with self.subTest(kind=kind, call=call, seed=SEED):
                run = self.spoil(words, kind, call)
                reached[kind] += run.reached
                killed = kind == "kill" and run.reached
                self.assertIn(run.status, [-signal.SIGKILL] if killed else [0, 1], run.errors)
                if run.status == 1:
                    self.assertRegex(run.errors, "hearth: .*space")
                recover(run)
        self.assertTrue(all(reached.values()), reached)
        print(f"{calls} writes; spoiled {reached}", end=" ", flush=True)

    def assert_database_sound(self):
        self.assertEqual(self.sql("PRAGMA integrity_check"), [("ok",)])
        if self.sql("SELECT id FROM messages"):
            self.sql("INSERT INTO search_0 (search_0) VALUES ('integrity-check')")

    def test_download(self):
        self.files["README.md"] = b"spare"
        wanted = {name: data for name, data in self.files.items() if name != "README.md"}

        def recover(_):
            self.assertLessEqual(self.downloaded().items(), wanted.items())
            self.hearth(*self.pull_words())
            self.assertEqual(self.downloaded(), wanted)

        self.survive(self.pull_words(), recover)

    def test_prepare(self):
        corpus = self.write("corpus.txt", (ROOT / "LICENSE").read_text()[:CORPUS_BYTES])
        words = "prepare", model(), "--corpus", corpus, "--sparsity=safe", "--threads", 1, "--json"
        expected = self.hearth(*words)[0]
        shutil.rmtree(self.cache)

        def recover(_):
            self.assertEqual(self.hearth(*words)[0], expected)
            self.assertEqual(list(self.cache.rglob("*.partial")), [])

        self.survive(words, recover)

    def test_reply(self):
        options = "--sparsity", "off", "--threads", 1
        first = self.ask("Earlier words", *options)
        words = "ask", "-c", "-m", model(), "--temperature", 0, "--max-tokens", 8, *options

        def recover(run):
            stored = [m["content"] for m in self.json("chats", "show", 1)["messages"]]
            self.assertEqual(stored[:2], ["Earlier words", first["text"]])
            if run.output or run.status == 0:
                self.assertEqual(stored[2], "Later words")
            if run.status == 0:
                self.assertEqual(stored[3].strip(), run.output.decode().strip())
            self.assertEqual(bool(self.json("chats", "search", "later")["chats"]), len(stored) > 2)
            self.assert_database_sound()
            self.hearth(*words, "Next words")

        self.survive((*words, "Later words"), recover)

    def test_import(self):
        shutil.copy(FIXTURE, self.data / "chats.db")
        before = len(self.json("chats")["chats"])

        def recover(run):
            allowed = [2 * before] if run.status == 0 else [before, 2 * before]
            self.assertIn(len(self.json("chats")["chats"]), allowed)
            self.assert_database_sound()

        self.survive(["chats", "import", FIXTURE.with_suffix(".json")], recover)

    def test_removal(self):
        shutil.copy(FIXTURE, self.data / "chats.db")
        before = self.json("chats", "export")["chats"]
        after = [chat for chat in before if chat["id"] != 2]

        def recover(run):
            now = self.json("chats", "export")["chats"]
            self.assertIn(now, [after] if run.status == 0 else [before, after])
            self.assertEqual(bool(self.json("chats", "search", "北京")["chats"]), now == before)
            self.assert_database_sound()

        self.survive(["chats", "rm", 2], recover)

    def test_first_schema(self):
        def recover(_):
            self.assertEqual(self.json("chats")["chats"], [])
            self.assert_database_sound()

        self.survive(["chats"], recover)

    def test_migration(self):
        shutil.copy(FIXTURE, self.data / "chats.db")
        expected = self.json("chats", "export"), self.json("chats", "search", "the")
        self.assertTrue(expected[1]["chats"])
        shutil.copy(FIXTURE, self.data / "chats.db")
        self.sql("INSERT INTO search_0 (search_0) VALUES ('delete-all')")
        self.sql("PRAGMA journal_mode = DELETE")

        def recover(_):
            now = self.json("chats", "export"), self.json("chats", "search", "the")
            self.assertEqual(now, expected)
            self.assert_database_sound()

        self.survive(["chats"], recover)

    def test_chats_can_be_exported_from_a_full_disk(self):
        shutil.copy(FIXTURE, self.data / "chats.db")
        expected = self.hearth("chats", "export")
        self.env |= {"FAULT_KIND": "full", "FAULT_AT": "1"}
        self.assertEqual(self.hearth("chats", "export"), expected)
        self.assertIn("free some disk space", self.refusal("chats", "rm", 1))

    def test_a_slow_context_is_given_up_only_if_the_terminal_has_gone(self):
        self.env |= {"FAULT_KIND": "stall", "FAULT_AT": "1"}
        self.env["FAULT_FOLDER"] = f"{self.cache}/contexts/"
        for gone in True, False:
            ours, theirs = pty.openpty()
            words = "ask", "-m", model(), "Hi", "--context", 200_000, "--sparsity", "off"
            process = self.start(*words, stderr=theirs)
            os.close(theirs)
            process.stdout.read(1)
            if gone:
                os.close(ours)
            else:
                self.addCleanup(os.close, ours)
            process.send_signal(signal.SIGHUP)
            self.finish(process, status=130)
            self.assertEqual(len(list(self.cache.glob("contexts/*"))), not gone)

    def test_no_write_ahead_log_on_nfs(self):
        self.hearth("chats")
        self.assertEqual(self.sql("PRAGMA journal_mode"), [("wal",)])
        self.env["FAULT_NFS"] = "1"
        self.hearth("chats")
        self.assertEqual(self.sql("PRAGMA journal_mode"), [("delete",)])
