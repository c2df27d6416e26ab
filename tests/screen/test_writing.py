"""The draft: readline, pastes, the editor, completion and attachments."""

import os
import re

from terminal import ScreenTest


class Writing(ScreenTest):
    def test_emacs_keys_and_several_lines(self):
        t = self.t
        t.start()
        t.type("one two three")
        t.press(
            "C-w", "C-a", "DC", "C-y", "End", "M-Enter", "x", "y", "Up", "!", "Down", "C-j", "z"
        )
        t.see_draft("th!reene two", "xy", "z")
        t.type(b"\033[99;9~\033[?1;2c\033[6;5~\033[<0;3;4M.")
        t.see_draft("th!reene two", "xy", "z.")
        t.say("")
        self.assertEqual(t.stored()[0], "th!reene two \nxy\nz.")

    def test_vi_mode_and_bindings_from_inputrc(self):
        t = self.t
        t.write(".inputrc", 'set editing-mode vi\n$if hearth\n"\\C-t": "from inputrc"\n$endif\n')
        t.write(".inputrc", (t.home / ".inputrc").read_text() + '"jk": vi-movement-mode\n')
        t.start()
        t.type("alpha beta 世界")
        t.press("Escape")
        t.see(" : alpha")
        t.type("0dwfarXA ")
        t.press("C-t")
        t.see_draft("betX 世界 from inputrc")
        t.type("\033bcwherejk")
        t.see(" : betX 世界 from here")
        t.say("")
        t.type("dd jam\033d\033[D0ma$`ax")
        t.see_draft("d jam")

    def test_editing_a_recalled_line_leaves_the_history_as_it_was(self):
        t = self.t
        t.write(".inputrc", "set editing-mode vi\n")
        t.start()
        t.say("one")
        t.say("two")
        t.type("\033kA!\033kA?")
        t.see_draft("one?")
        t.say("")
        t.type("\033kk")
        t.see_draft("two")
        t.type("k")
        t.see_draft("one")

    def test_a_prefix_key_may_end_a_search(self):
        t = self.t
        t.start()
        t.say("hello")
        t.press("C-r", "h", "C-x", "C-Left", "C-c", "!")
        t.match("^ › .*!")

    def test_wide_characters_and_stored_history(self):
        t = self.t
        t.start()
        t.say("你好世界 🙂")
        t.say("second")
        t.type("一二三四五六七")
        t.see_draft("一二三四五六七")
        self.assertEqual(t.state("#{cursor_x}"), "17")
        t.press(*["BSpace"] * 7)
        t.see_draft("")
        self.assertEqual(t.state("#{cursor_x}"), "3")
        t.quit()

        t.start("-c")
        t.press("Up", "Up")
        t.see_draft("你好世界 🙂")
        self.assertEqual(t.state("#{cursor_x}"), "14")
        t.press("Down", "Down", "C-r")
        t.type("世界")
        t.see("(reverse-i-search)`世界': 你好世界 🙂")
        t.press("Escape")
        t.see(" › 你好世界 🙂")
        t.press("C-c", "C-r", "s", "e", "c")
        t.say("")
        self.assertEqual(t.stored()[-2], "second")

    def test_a_paste_in_pieces_runs_nothing(self):
        t = self.t
        t.start()
        for piece in [b"\033", b"[20", b"0~one\rtw\xc3", b"\xa9\r/quit\033[2", b"01~"]:
            t.type(piece)
        t.see_draft("one", "twé", "/quit")
        self.assertEqual(t.requests(), [])
        t.press("C-c")
        t.see("Up brings that draft back")
        t.paste("long line\n" * 20000 + "the end")
        t.see("the end")
        t.press("Up", "!")
        t.see("long li!ne\n   the end")
        t.press("Enter")
        t.see("back in the draft", "long line\n   long li!ne\n   the end")
        self.assertEqual(len(t.requests()[0]["turns"][0][1]), 200008)

    def test_the_editor(self):
        t = self.t
        t.write("edit.sh", 'grep -q fail "$1" && exit 1\nprintf "\\r\\nadded\\n" >> "$1"')
        t.start(EDITOR="sh edit.sh", TMPDIR=t.home)
        t.type("draft")
        t.press("C-o")
        t.see_draft("draft", "added")
        t.type(" fail")
        t.press("C-x", "C-e")
        t.see("The editor (sh edit.sh) failed")
        t.see_draft("draft", "added fail")
        self.assertEqual(list(t.home.glob("hearth-*")), [])

    def test_what_the_editor_wrote_is_kept_if_it_cannot_be_read(self):
        t = self.t
        t.write("edit.sh", 'yes words | head -c 5000000 > "$1"')
        t.start(size=(200, 24), EDITOR="sh edit.sh", TMPDIR=t.home)
        t.press("x", "C-o")
        t.see("limit", "stays in that file")
        t.see_draft("x")
        self.assertEqual([path.stat().st_size for path in t.home.glob("hearth-*")], [5000000])

    def test_completion(self):
        t = self.t
        t.write("my notes/plan.txt", "one two")
        t.start()
        t.type("/")
        t.match(r"─\n +/new .*\n +/chats ")
        t.type("s")
        t.see("/sparsity auto|off|safe|fast", "Trade exactness for speed")
        t.type("pa\tf\t")
        t.see_draft("/sparsity fast")
        t.type("\025/model 360\t")
        t.see_draft("/model HuggingFaceTB/SmolLM2-360M-Instruct")
        t.type("\025/plan rtx509\t")
        t.see_draft("/plan rtx5090")
        t.type("\025/theme \t\t")
        t.see_draft("/theme dark")
        t.enter("\025/fi\t~/my\t\t")
        t.see("attached: my notes/plan.txt")
        t.type("/file x m")
        t.press("Down", "Enter")
        t.see("my notes/plan.txt", without=["is a folder"])

    def test_what_is_a_command_and_what_is_not(self):
        t = self.t
        t.start()
        t.enter("/exprot")
        t.see("Did you mean /export?")
        t.see_draft("/exprot")
        t.enter("\025/quit now")
        t.see("Write it as /quit, with nothing after it.")
        t.say("\025/usr/bin is full")
        t.say("//quit")
        t.say("// a comment")
        self.assertEqual(t.stored()[::2], ["/usr/bin is full", "/quit", "// a comment"])
        t.enter("/th")
        t.see("/th could be /theme or /think.")
        t.enter("\025/")
        t.see("Help", "Writing")
        t.enter("q/neu")
        t.see("Neurons")
        t.enter("q/exi")
        t.see("exit 0")

    def test_attachments_read_as_clean_text(self):
        t = self.t
        text = "café one\nline \033[31mtwo\n"
        t.write("bom.txt", text.replace("\n", "\r\n").encode("utf-8-sig"))
        t.write("wide.txt", text.encode("utf-16"))
        t.start(size=(100, 30))
        t.enter("/file bom.txt")
        t.see("attached: bom.txt, 7 tokens")
        t.enter("/file 'wide.txt'")
        t.see("attached: bom.txt, wide.txt, 14 tokens")
        t.say("Compare")
        files = [f'<file name="{name}">\n{text}</file>\n\n' for name in ("bom.txt", "wide.txt")]
        self.assertEqual(t.stored()[0], "".join(files) + "Compare")
        t.see("▸ wide.txt · 4 words", "hearth  Compare", without=["attached"])
        t.press("F9")
        t.see("│ line ^[[31mtwo")

    def test_bad_attachments_keep_the_draft(self):
        t = self.t
        t.write("binary", bytes(range(256)) * 8)
        t.write("huge", "x" * (5 << 20))
        t.write("long", "word " * 5000)
        os.mkfifo(t.home / "pipe")
        t.start(size=(120, 30))
        causes = {
            "binary": "binary",
            "huge": "limit",
            "gone": "No such file",
            "pipe": "a pipe",
            "*.c": "matches no text file",
            "lnog": "did you mean long",
            "long:7": "has no line 7",
        }
        for name, cause in causes.items():
            t.enter(f"\025/file long {name}")
            t.match(rf"^ ! .*{re.escape(name.partition(':')[0])}.*{cause}")
            t.see_draft(f"/file long {name}")
            t.see(without=["attached"])
        t.enter("\025/file long")
        t.see("5003 tokens, and the context holds 4096")
        t.enter("/detach")
        t.see(without=["attached"])
