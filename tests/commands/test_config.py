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
        for encoding in "utf-8-sig", "utf-16":
            self.configure(text.replace("\n", "\r\n").encode(encoding))
            self.assertEqual(self.ask("Hi", "--temperature", 2)["ids"], clean["ids"], encoding)

    def test_an_old_encoding_costs_only_the_lines_that_show_it(self):
        self.configure("# Réglages\r\nno-save = on\r\nsystem = Répondez.\r\n".encode("cp1252"))
        errors = self.hearth("ask", "-m", model(), "-n", 1, "Hi")[1]
        self.assertRegex(errors, "(?s)line 1, column 4.*iconv.*line 3: it is left out")
        self.assertFalse(self.data.exists())

    def test_quotes_go_only_if_they_hold_the_whole_value(self):
        for typed, meant in {
            '"Yes" or "No"': '"Yes" or "No"',
            "'Yes' or 'No'": "'Yes' or 'No'",
            "'It's fine'": "It's fine",
            r'"Say \"yes\"" # or "no"': 'Say "yes"',
        }.items():
            self.configure(f"system = {typed}\n")
            chat = self.ask("Hi", tokens=1)["chat_id"]
            self.assertEqual(self.json("chats", "show", chat)["system"], meant)

    def test_a_link_to_nothing_is_not_taken_for_no_file(self):
        path = self.configure("")
        path.unlink()
        path.symlink_to("moved")
        self.assertRegex(self.hearth("chats")[1], f"{path}: .* link to nothing")
        path.parent.rename(self.home / "old")
        path.parent.symlink_to("moved")
        self.assertRegex(self.hearth("chats")[1], f"{path}: .* link to nothing")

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
