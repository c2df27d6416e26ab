"""A programmer's day: files in, code out, roles, and `ask` on a terminal."""

import shlex

from terminal import THINK, WAIT, ScreenTest

TWO_BLOCKS = "Use **this**:\n\n```c\nint a;\n```\n\n- then\n  ```sh\n  make\n  ```\n"


class Code(ScreenTest):
    def test_several_paths_go_once_and_are_dropped_by_name(self):
        t = self.t
        for name in "a/__init__.py", "b/__init__.py", "my notes.txt", "a/x.log":
            t.write(name, "one\ntwo\n")
        t.write("a/.gitignore", "*.log")
        t.start(size=(140, 30))
        t.enter("/file a my notes.txt:2 */*.py ./a/__init__.py")
        t.see("attached: a/__init__.py, my notes.txt:2, b/__init__.py, 15 tokens")
        t.see("Left out: 1 in .gitignore; 1 hidden.")
        t.enter("/detach b/__inti__.py")
        t.see("did you mean b/__init__.py?")
        t.enter("\025/detach my notes.txt\r/detach ./b/")
        t.see("attached: a/__init__.py, 5 tokens")
        t.say("Why?")

        t.write("a/__init__.py", "three")
        t.enter("/edit")
        t.see("a/__init__.py changed since then")
        t.enter("\025/file a/__init__.py")
        t.say("Now?")
        self.assertEqual(t.stored()[0], '<file name="a/__init__.py">\nthree\n</file>\n\nNow?')

    def test_a_code_block_is_written_but_never_over_a_file_unasked(self):
        t = self.t
        t.write("old.sh", "mine").chmod(0o750)
        t.start(size=(120, 30))
        t.say("Go", TWO_BLOCKS)
        t.enter("/write new.c")
        t.see("has 2 code blocks")
        t.enter("\025/write 1 new.c\r/write 2 old.sh")
        t.see("old.sh is there already; /write -f 2 old.sh replaces it")
        self.assertEqual((t.home / "new.c").read_text(), "int a;\n")
        self.assertEqual((t.home / "old.sh").read_text(), "mine")
        t.enter("\025/write -f 2 old.sh")
        t.see("Wrote the code to old.sh")
        self.assertEqual((t.home / "old.sh").read_text(), "make\n")
        self.assertEqual((t.home / "old.sh").stat().st_mode & 0o777, 0o750)

    def test_roles(self):
        t = self.t
        t.write(".config/hearth/roles/poet.md", "Rhyme.\n")
        t.write(".config/hearth/roles/reviewer.md", "Review.\n")
        t.start("--role", "poet", size=(120, 30))
        t.say("One")
        t.enter("/role")
        t.see("Roles: poet, reviewer.")
        t.enter("/role reveiwer")
        t.see("did you mean 'reviewer'?")
        t.see_draft("/role reveiwer")
        t.enter("\025/role r\t")
        t.say("Two")
        systems = [request["turns"][0] for request in t.requests()]
        self.assertEqual(systems, [["system", "Rhyme."], ["system", "Review."]])

    def test_the_list_puts_the_chats_of_scripts_last_until_they_are_taken_up(self):
        t = self.t
        t.add_chat("Typed", "Reply")
        t.run("ask", "-m", "tiny", "--no-stdin", "-f", t.write("a.txt", "text"), "Scripted")
        t.start()
        t.press("F2")
        t.match(r"(?s)Typed.*Scripted +script · ")
        t.press("Down", "Enter")
        t.say("More")
        t.press("F2")
        t.match(r"(?s)▌ Scripted ● +(today|yesterday).*Typed")

    def test_ask_prints_only_the_code_or_the_reply_as_written(self):
        t = self.t
        for reply, words, printed in [
            (TWO_BLOCKS, [], TWO_BLOCKS),
            (f"{THINK}```\nno\n```{THINK}{TWO_BLOCKS}", ["--code"], "int a;\n"),
            (f"```\nno\n```\4{TWO_BLOCKS}", ["--code"], "int a;\n"),
            ("Hmm.\4Yes.", [], "Hmm.\n</think>\n\nYes.\n"),
            ("ls -l", ["--code"], "ls -l\n"),
        ]:
            t.write("reply", reply)
            self.assertEqual(t.run("ask", "-m", "tiny", "--no-stdin", "Go", *words), printed)

    def test_ask_renders_markdown_on_a_terminal_with_every_row_once(self):
        t = self.t
        rows = "".join(f"|row{n}|{'wide' * (n == 19)}|\n" for n in range(20))
        t.write("pace", "0.004")
        t.write("reply", f"A **bold** start {WAIT}here.\n\n|a|b|\n|-|-|\n{rows}\n{TWO_BLOCKS}")
        ask = shlex.join([str(t.program), "ask", "-m", "tiny", "Go"])
        t.open(f"echo before; {ask}; echo after; exec cat", size=(40, 8))
        t.see("before\nA")
        t.go()
        t.see("after")
        shown = t.tmux("capture-pane", "-p", "-S", "-")
        self.assertRegex(shown, r"^before\nA bold start here.\n\na +│ b\n[─┼]+\nrow0 ")
        self.assertEqual([shown.count(f"row{n} ") for n in range(20)], [1] * 20)
        self.assertRegex(shown, r"row19 │ wide\n\nUse this:\n\n▎ c\n▎ int a;\n")
        self.assertIn("\033[1mbold", t.tmux("capture-pane", "-p", "-e", "-S", "-"))
