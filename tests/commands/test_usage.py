"""The command line: help, mistakes and their exit status, and the doctor."""

from harness import CommandTest, model


class Usage(CommandTest):
    def test_version(self):
        version = self.json("--version")["version"]
        self.assertRegex(version, r"^\d+\.\d+\.\d+$")
        self.assertEqual(self.hearth("--version"), [f"hearth {version}\n", ""])

    def test_help_fits_a_terminal_and_touches_nothing(self):
        overview = self.hearth("--help")[0]
        listed = overview.split("Commands:\n")[1].split("\n\n")[0].splitlines()
        for name in [line.split()[0] for line in listed]:
            text = self.hearth(name, "--help")[0]
            self.assertIn(f"Usage: hearth {name}", text)
            self.assertEqual(self.hearth("help", name)[0], text)
            for line in (overview + text).splitlines():
                self.assertLessEqual(len(line), 80, line)
        self.assertEqual(list(self.home.iterdir()), [])

    def test_wrong_usage_exits_with_2_and_says_why(self):
        for words, message in [
            (["aks", "hello"], "did you mean 'ask'?"),
            (["frobnicate"], "neither a command nor a model"),
            (["What is the time?"], "use 'hearth ask'"),
            (["ask", "--temprature", "0", "hi"], "did you mean --temperature?"),
            (["ask", "hi", "--threads"], "--threads needs a value"),
            (["ask", "hi", "--threads", "many"], "not 'many'"),
            (["ask", "hi", "--weights", "q3"], "q4, q8 or f16"),
            (["ask", "hi", "--against", "f16"], "belongs to 'hearth eval'"),
            (["ask"], "needs a prompt"),
            (["eval"], "eval needs FILE"),
            (["doctor", "now"], "does not expect 'now'"),
            (["prepare", "--corpus", "x", "--from-chats"], "not both"),
        ]:
            with self.subTest(words):
                self.assertIn(message, self.refusal(*words, status=2))

    def test_a_mistake_is_repeated_as_inert_text(self):
        self.assertNotIn("\x1b", self.refusal("ask", "--kv", "\x1b[2J", status=2))

    def test_output_that_cannot_be_written_is_a_failure(self):
        with open("/dev/full", "wb") as full:
            errors = self.finish(self.start("--help", stdout=full), status=1)[1]
        self.assertIn("cannot write", errors)


class Doctor(CommandTest):
    def findings(self, status=0):
        report = self.json("doctor", status=status)
        self.assertEqual(report["ok"], status == 0)
        return {check["topic"]: check for check in report["checks"]}

    def test_a_new_home_is_healthy_and_stays_empty(self):
        found = self.findings()
        self.assertLessEqual({"CPU", "GPU", "terminal", "config", "data", "cache"}, set(found))
        self.assertIn("no GPU", found["GPU"]["text"])
        self.assertIn(str(self.cache), self.hearth("doctor")[0])
        self.assertEqual(list(self.home.iterdir()), [])

    def test_it_counts_chats_and_knows_the_last_model(self):
        self.ask("hello")
        found = self.findings()
        self.assertEqual(found["chats"]["text"], "1 stored")
        self.assertIn(str(model()), found["model"]["text"])

    def test_oddities_are_notes(self):
        self.configure("threads = lots\n")
        self.env |= {"TERM": "no-such-terminal", "LANG": "C"}
        found = self.findings()
        self.assertIn("line 1", found["config"]["text"])
        for topic in "config", "terminal", "locale":
            self.assertEqual(found[topic]["status"], "note")

    def test_what_stops_a_chat_is_a_failure(self):
        self.write(".cache", "a file where a folder should be")
        self.write(".local/share/hearth/chats.db", "not a database" * 100)
        self.env["HEARTH_CPU"] = "abacus"
        found = self.findings(status=1)
        for topic in "cache", "chats", "CPU":
            self.assertEqual(found[topic]["status"], "broken")
        self.assertIn("XDG_CACHE_HOME", found["cache"]["text"])
