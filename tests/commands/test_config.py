"""The config file, as the program uses it. Its syntax is tested in tests/unit/cli."""

from harness import CommandTest, model


class Config(CommandTest):
    def test_it_sets_defaults_that_options_override(self):
        self.configure(f"model = {model()}\nmax-tokens = 3\n")
        self.assertEqual(len(self.json("ask", "Hi")["ids"]), 3)
        self.assertEqual(len(self.json("ask", "Hi", "-n", 5)["ids"]), 5)

    def test_it_reads_the_same_from_windows(self):
        text = "system = Répondez.\nseed = 4\n"
        self.configure(text)
        clean = self.ask("Hi", "--temperature", 2)
        for encoding in "utf-8-sig", "utf-16", "cp1252":
            self.configure(text.replace("\n", "\r\n").encode(encoding))
            self.assertEqual(self.ask("Hi", "--temperature", 2)["ids"], clean["ids"], encoding)

    def test_bad_lines_are_named_and_the_rest_applies(self):
        path = self.configure("temprature = 1\nmax-tokens = 3\nthreads = -1\nnonsense\n")
        output, errors = self.hearth("ask", "-m", model(), "Hi", "--stats")
        self.assertIn(f"{path}, line 1: unknown setting 'temprature'; did you mean temp", errors)
        self.assertIn("line 3: threads takes a whole number", errors)
        self.assertIn("line 4: write it as name = value", errors)
        self.assertIn("3 tokens at", errors)

    def test_a_file_that_is_not_text_does_not_stop_the_program(self):
        path = self.configure(bytes(range(256)) * 4)
        self.assertIn(str(path), self.hearth("chats", "list")[1])
        path.unlink()
        path.mkdir()
        self.assertIn(str(path), self.hearth("chats", "list")[1])
