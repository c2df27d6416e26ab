"""What `ask` sends: attached files, roles, and standard input."""

import os
import shutil
import subprocess

from harness import CommandTest, model


class Question(CommandTest):
    def sent(self, *words, **options):
        """The stored question, and the notices."""
        usual = "ask", "-m", model(), "-n", 1, "--sparsity", "off", "--context", 4000
        errors = self.hearth(*usual, *words, **options)[1]
        return self.json("chats", "show")["messages"][0]["content"], errors

    def attached(self, *words):
        """The files' names and texts, in order."""
        parts = self.sent(*words)[0].split('<file name="')[1:]
        return [tuple(part.partition("\n</file>")[0].split('">\n')) for part in parts]


class Files(Question):
    def test_each_goes_once_under_its_path(self):
        self.write("a/__init__.py", "A\n")
        self.write("b/__init__.py", "B\r\n")
        (self.home / "link.py").symlink_to("b/__init__.py")
        words = "-f", "link.py", "a/__init__.py", "-f", "b", "-f", self.home / "b/../a/__init__.py"
        self.assertEqual(
            self.sent("First", *words, "last", feed="piped\n")[0],
            '<file name="b/__init__.py">\nB\n</file>\n\n<file name="a/__init__.py">\nA\n</file>\n\n'
            "First last\n\npiped",
        )

    def test_lines(self):
        self.write("n.txt", "1\n2\n3\n4\n")
        self.write("odd:2", "whole")
        self.assertEqual(
            self.attached("-f", "n.txt:2-3", "n.txt:1", "n.txt:3-", "n.txt:3-99", "odd:2"),
            [("n.txt:2-3", "2\n3"), ("n.txt:1", "1"), ("n.txt:3-4", "3\n4"), ("odd:2", "whole")],
        )

    def test_globs(self):
        for name in "top.c", "src/a.c", "src/a.h", "src/deep/b.c", "src/a.txt":
            self.write(name, name)
        for glob, names in {
            "src/*.{c,h}": ["src/a.c", "src/a.h"],
            "src/**/*.c": ["src/a.c", "src/deep/b.c"],
            "s*/**/b.c": ["src/deep/b.c"],
        }.items():
            self.assertEqual(self.attached("-f", glob), [(name, name) for name in names])

    def test_a_folder_gives_what_git_would_and_says_what_it_left_out(self):
        if not shutil.which("git"):
            self.skipTest("git is not installed")
        run = {"cwd": self.write("repo/README", "").parent, "env": self.env, "text": True}
        subprocess.check_output(["git", "init", "-q"], **run)
        self.write("repo/.gitignore", "*.log\r\n!keep.log\n/top\nbuild/\nsrc/**/gen/*\n#x\nz \n")
        self.write("repo/src/sub/.gitignore", "/own\n!b.log\n\\#y\n")
        self.write("repo/.git/info/exclude", "private*\n")
        names = "a.c a.log keep.log top build/x sub/build gen/x p/q/gen/x gen.c own sub/own"
        for name in [*names.split(), "sub/b.log", "#x", "sub/#y", "z", "private.c"]:
            self.write(f"repo/src/{name}", "x")
        listed = subprocess.check_output(["git", "ls-files", "-o", "--exclude-standard"], **run)
        expected = sorted(f"repo/{n}" for n in listed.split() if n[:4] == "src/" and "/." not in n)
        self.write("repo/src/logo.png", b"\x89PNG\0" * 9000)
        (self.home / "repo/src/loop").symlink_to("..")
        os.mkfifo(self.home / "repo/src/pipe")
        self.assertEqual([name for name, _ in self.attached("-f", "repo/src/")], expected)
        self.assertIn(
            "Left out: 1 binary, too large or unreadable (logo.png); 8 in .gitignore; 1 hidden; "
            "2 linked",
            self.sent("-f", "repo/src")[1],
        )

    def test_a_large_folder_is_read_or_refused(self):
        for i in range(2000):
            self.write(f"many/{i % 40}/{i}.txt", f"File {i} says so.\n" * 200)
        words = "ask", "-m", "no/such/model", "-f", "many"
        self.assertIn("no/such/model", self.refusal(*words))
        for i in range(4):
            self.write(f"many/large{i}", f"{i}" * (3 << 20))
        self.assertIn("16 MiB to a message", self.refusal(*words))

    def test_a_bad_path_names_its_cause_or_the_nearest_good_one(self):
        self.write("source/main.c", "one\n")
        self.write("pictures/a.png", b"\0")
        self.write("ru.csv", "id,name\n1,Иванов\n".encode("cp1251"))
        for path, message in {
            "source/mian.c": "did you mean source/main.c?",
            "sorce/main.c": "did you mean source/main.c?",
            "source/*.h": "matches no text file",
            "pictures": "holds no text file. Left out: 1 binary",
            "source/main.c:2-3": "has no line 2",
            "source/main.c:2-1": "ends before it starts",
            "ru.csv": "line 2, column 3. If it is text, convert it with `iconv",
        }.items():
            self.assertIn(message, self.refusal("ask", "-m", model(), "-f", path, "Hi"))
        self.assertFalse(self.data.exists())


class Input(Question):
    def test_an_old_encoding_is_refused_in_a_pipe_and_in_the_words(self):
        text = "1,Иванов".encode("cp1251")
        self.assertIn("iconv", self.refusal("ask", "-m", model(), "Hi", feed=text))
        self.assertIn("iconv", self.refusal("ask", "-m", model(), os.fsdecode(text)))
        self.assertIn("iconv", self.refusal("ask", "--system", os.fsdecode(text), "Hi", status=2))

    def test_an_empty_pipe_gets_a_notice(self):
        self.assertIn("Standard input is empty", self.sent("Sum up", feed="\n")[1])
        self.assertNotIn("empty", self.sent("Sum up")[1])

    def test_no_stdin_leaves_the_input_to_the_loop(self):
        with self.write("questions", "second\n").open("rb", buffering=0) as questions:
            words = "ask", "-m", model(), "-n", 1, "--no-stdin", "first"
            self.finish(self.start(*words, stdin=questions))
            self.assertEqual(questions.read(), b"second\n")
        self.assertEqual(self.json("chats", "show")["messages"][0]["content"], "first")


class Roles(Question):
    def system(self, *words):
        self.sent("Hi", *words)
        return self.json("chats", "show").get("system")

    def test_a_role_is_the_system_prompt(self):
        self.write(".config/hearth/roles/poet.md", "Rhyme.\r\nAlways.\r\n".encode("utf-16"))
        self.write(".config/hearth/roles/judge.md", "Judge.\n")
        self.configure("role = judge\n")
        self.assertEqual(self.system(), "Judge.")
        self.assertEqual(self.system("--system", "Mine."), "Mine.")
        self.assertEqual(self.system("--role", "poet", "-c"), "Rhyme.\nAlways.")
        self.assertEqual(self.system("--role", "judge", "--system", "Fast."), "Judge.\n\nFast.")

    def test_an_unknown_role_names_the_others_and_stops_only_what_needs_it(self):
        self.write(".config/hearth/roles/reviewer.md", "Review.")
        self.assertIn("did you mean 'reviewer'?", self.refusal("ask", "--role", "reveiwer", "Hi"))
        self.write(".config/hearth/roles/zero.md", "\n")
        self.assertIn("zero.md is empty", self.refusal("ask", "--role", "zero", "Hi"))
        self.configure("role = cook\n")
        self.assertIn("roles/cook.md, or choose from reviewer", self.refusal("ask", "Hi"))
        self.hearth("chats")
