"""Nothing that the user wrote is lost, and nothing that was deleted stays."""

import shutil
import sqlite3
from contextlib import closing

from terminal import WAIT, ScreenTest, Terminal, wait_until


class Keeping(ScreenTest):
    def history(self):
        return [text for (text,) in self.t.query("SELECT text FROM inputs ORDER BY id")]

    def copied(self):
        """The messages in a copy of the database's file alone."""
        copy = self.t.home / "copy.db"
        shutil.copy(self.t.home / ".local/share/hearth/chats.db", copy)
        with closing(sqlite3.connect(f"file:{copy}?immutable=1", uri=True)) as db:
            try:
                return db.execute("SELECT title, content FROM messages, chats").fetchall()
            except sqlite3.DatabaseError:  # it was being written
                return None

    def test_a_copy_of_an_idle_database_is_whole(self):
        t = self.t
        t.start()
        t.say("Hi", "Hello")
        wait_until(lambda: self.copied() == [("Hi", "Hi"), ("Hi", "Hello")])
        t.enter("/rename New")
        wait_until(lambda: self.copied() == [("New", "Hi"), ("New", "Hello")])

    def test_what_an_editor_saved_outlives_the_terminal(self):
        t = self.t
        t.write("edit.sh", 'echo "hours of work" >> "$1"; echo saved; cat; exit 1')
        for words in [], ["--no-save"]:
            t.start(*words, EDITOR="sh edit.sh", TMPDIR=t.home)
            t.press("A", "C-o")
            t.see("saved", without=["hearth"])
            t.hang_up()
            self.assertEqual(self.history(), ["Ahours of work", "A"])
            files = [path.read_text() for path in t.home.glob("hearth-*")]
            self.assertEqual(files, ["Ahours of work\n"] * len(words))

    def test_a_draft_behind_a_recalled_line_is_kept(self):
        t = self.t
        t.start()
        t.say("old")
        t.type("unsent")
        t.press("Up")
        t.see_draft("old")
        t.hang_up()
        self.assertIn("unsent", self.history())

    def test_a_draft_that_a_busy_database_cannot_take_goes_to_a_file(self):
        t = self.t
        t.start(size=(200, 24), TMPDIR=t.home)
        with closing(sqlite3.connect(t.home / ".local/share/hearth/chats.db", timeout=60)) as db:
            db.execute("BEGIN IMMEDIATE")
            t.type("my thought")
            t.press("C-c", "C-d")
            t.see("What you typed last is in", "exit 0")
        self.assertEqual([path.read_text() for path in t.home.glob("hearth-*")], ["my thought\n\n"])

    def test_lines_before_a_chats_first_message_are_deleted_with_it(self):
        t = self.t
        t.start()
        t.enter("/system Xylophonist")
        t.see("System prompt")
        t.quit()
        t.start()
        t.press("Up", "Enter")
        t.say("Hi")
        t.enter("/delete")
        t.see("Deleted")
        t.press("Up", "Up", "!")
        t.see_draft("/delete!")
        for path in [*t.home.glob(".local/**/*.db*"), *t.home.glob(".cache/**/*.*")]:
            self.assertNotIn(b"ylophonist", path.read_bytes(), path)

    def test_no_save_does_not_claim_to_change_a_stored_chat(self):
        t = self.t
        t.add_chat("Old", "Reply")
        t.start("-c", "--no-save", size=(140, 24))
        t.enter("/rename New")
        t.see("keeps its old title")
        t.enter("/delete")
        t.see("is still stored. `hearth chats rm 1`", without=["Deleted"])

    def test_two_windows_each_stay_on_their_own_branch(self):
        t, other = self.t, Terminal()
        self.addCleanup(other.close)
        t.add_chat("Question", "Answer")
        t.start("-c", size=(120, 30))
        other.start("-c", size=(120, 30), XDG_DATA_HOME=t.home / ".local/share")
        t.say("Mine", f"Begun{WAIT} and ended")
        t.see("Begun▌")
        other.enter("Theirs")
        other.see("Reply 1 to: Theirs", "has changed in another window", without=["Mine", "▌"])
        t.go()
        t.see("Begun and ended", "has changed in another window", without=["Theirs", "▌"])
        t.say("Next")
        self.assertEqual(t.stored()[2:5], ["Mine", "Begun and ended", "Next"])
        t.see(without=["has changed"])

    def test_a_message_that_cannot_fit_goes_back_to_the_draft(self):
        t = self.t
        t.write("big", "word " * 40)
        t.start(model="cramped", size=(120, 30))
        t.enter("/system Brief.\r/file big\rRead")
        t.see("back in the draft", "attached: big, 43 tokens", "New chat")
        self.assertEqual(t.text().count("context holds"), 1)
        t.see("That takes 45 tokens, and the context holds 30.")
        t.see_draft("Read")
        self.assertEqual(t.query("SELECT * FROM chats"), [])
        t.enter("\025/detach")
        t.say("First", "One")
        t.enter("/file big\rRead")
        t.see("back in the draft", "attached: big")
        t.enter("\025/detach")
        t.say("Second", "Two")
        turns = [text for _, text in t.requests()[-1]["turns"]]
        self.assertEqual(turns, ["Brief.", "First", "One", "Second"])

        t.enter("/edit")
        t.enter(" long" * 31)
        t.see("back in the draft", "editing", "Two")
        t.press("C-a", "C-k")
        t.enter("/context 100")
        t.see("The context holds 100 tokens", "/100")
        t.say("Third" + " long" * 31, "Three")
        self.assertEqual([text[:5] for text in t.stored(2)], ["First", "One", "Third", "Three"])
        self.assertEqual(len(t.query("SELECT * FROM messages")), 6)
