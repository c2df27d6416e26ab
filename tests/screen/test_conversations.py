"""Branches, the list of chats, search, files, and each chat's own settings."""

from terminal import WAIT, ScreenTest


class Conversations(ScreenTest):
    def test_retry_and_step_between_branches(self):
        t = self.t
        t.start()
        t.say("Hi", "First try")
        t.write("reply", "Second try")
        t.press("F5")
        t.see("‹2/2›", "Second try", "Shift-←→ branch", without=["First try", "▌"])
        t.press("S-Left")
        t.see("‹1/2›", "First try", without=["Second try"])
        t.say("On")
        self.assertEqual(t.requests()[-1]["turns"][1], ["assistant", "First try"])
        t.enter("/next")
        t.see("Second try", without=["Reply 1"])

    def test_edit_an_earlier_message(self):
        t = self.t
        t.add_chat("apples", "About apples", "pears", "About pears")
        t.start("-c")
        t.type("half a thought")
        t.press("M-Up", "Up", "Up", "Up")
        t.see("▌apples")
        t.press("e")
        t.see("editing", "Enter send as a new branch", "Esc give up")
        t.see_draft("apples")
        t.say(" and plums")
        t.see("you ‹2/2›", without=["pears", "editing"])
        t.see_draft("half a thought")
        self.assertEqual(t.requests()[-1]["turns"], [["user", "apples and plums"]])
        t.press("M-Up", "Up", "Left")
        t.see("you ‹1/2›", "About pears")
        t.press("q", "C-u")
        t.enter("/edit")
        t.see_draft("pears")
        t.press("Escape")
        t.see_draft("")

    def test_editing_loses_nothing(self):
        t = self.t
        for name in "abc":
            t.write(name, "words")
        t.start(size=(120, 30))
        t.enter("/file a\r/file b")
        t.say("//quit", f"Begun{WAIT}")
        t.enter("waiting")
        t.enter("/file c")
        t.enter("/edit")
        t.see_draft("//quit")
        t.see("attached: a, b, 8 tokens")
        t.say(" now")
        self.assertTrue(t.stored()[0].endswith("</file>\n\n/quit now"))
        t.see_draft("waiting")
        t.see("attached: c, 4 tokens")

        t.press("M-Up", "e")
        t.type(" or later")
        t.see_draft("//quit now or later")
        t.hang_up()
        kept = t.query("SELECT text FROM inputs ORDER BY id")[-2:]
        self.assertEqual(kept, [("//quit now or later",), ("waiting",)])

    def test_list_rename_delete_and_undo(self):
        t = self.t
        t.add_chat("Borscht", "Beets first")
        t.add_chat("Varenyky", "Dough first")
        t.start()
        t.press("F2")
        t.match(r"▌ Varenyky +(today|yesterday) \d\d:\d\d\n ▌ Dough first\n\n +Borscht")
        t.press("Down", "C-r", "C-u")
        t.type("xSop")
        t.press("Left", "u", "Home", "DC", "Up", "Enter")
        t.see("Search:", "▌ Soup")
        t.press("DC", "DC")
        t.see("No chats yet", 'Deleted "Varenyky"')
        self.assertEqual(t.query("SELECT * FROM messages"), [])
        t.press("C-y", "C-y")
        t.see("Beets first", "Dough first")
        t.enter("sou")
        t.see("hearth  Soup", "Beets first")
        t.enter("/delete")
        t.see("New chat", without=["Beets"])
        t.enter("/undo")
        t.see("hearth  Soup", "Beets first")

    def test_deleting_a_chat_forgets_what_was_typed_in_it(self):
        t = self.t
        t.start()
        t.say("my secret")
        t.press("M-Up", "e", "!", "F2", "DC", "F2", "C-r")
        t.type("secret")
        t.see("failed reverse-i-search", without=["my secret\n"])
        t.press("C-g", "Up", "!")
        t.see_draft("!")

    def test_search_jumps_to_the_hit(self):
        t = self.t
        filler = "".join(f"filler{n}\n\n" for n in range(80))
        t.add_chat(
            "Long",
            f"{filler}Use c++ with 中文字 here\n\n{filler}",
            "And",
            "<think>hidden gem</think>No",
        )
        t.add_chat("Other", "c is enough")
        t.start()
        t.enter("/search c")
        t.see("Long", "Other")
        t.type("++")
        t.see("c++ with", without=["Other"])
        t.press("Enter")
        t.see("hearth  Long", "Use c++ with", "filler79", "more below")
        t.match(r"\033\[(1;)?7m(\033\[[\d;]+m)*c(\+\+)?\033", colours=True)
        t.enter('/search "zzz')
        t.see("No chat has all of those words")
        t.enter("\025gem")
        t.see("│ hidden gem")

    def test_opening_another_chat_keeps_the_reply_in_its_own(self):
        t = self.t
        t.add_chat("Old", "Old reply")
        t.start()
        t.say("New", f"Begun{WAIT} never")
        t.see("Begun▌")
        t.press("F2", "Down", "Enter")
        t.see("hearth  Old")
        t.say("More")
        self.assertEqual(t.stored(1), ["Old", "Old reply", "More", "Reply 1 to: More"])
        self.assertEqual(t.stored(2), ["New", "Begun"])

    def test_each_chat_keeps_its_own_settings(self):
        t = self.t
        t.start("--temperature", "1.5", size=(140, 24))
        t.enter("/system Be brief.")
        t.enter("/set temperature")
        t.see("temperature 1.5")
        t.enter("/set temperature warm")
        t.match(r"! .*warm")
        t.enter("\025/set temperature 0.25")
        t.see("temperature 0.25, top-k 40")
        t.say("Hi")
        t.start("-c")
        t.say("Again")
        t.press("F7")
        t.say("Fresh")
        seen = [(request["temperature"], request["turns"][0][1]) for request in t.requests()]
        self.assertEqual(seen, [(0.25, "Be brief."), (0.25, "Be brief."), (-1, "Fresh")])

    def test_export_and_import(self):
        t = self.t
        t.write("bad.json", '[{"role": "user",\n"content": }]')
        t.add_chat("Question", "Answer")
        t.start("-c", size=(120, 24))
        t.enter("/export")
        t.see("Saved this branch as chat-1.md")
        self.assertIn("Answer", (t.home / "chat-1.md").read_text())
        t.enter("/export bad.json")
        t.see("bad.json is there already")
        t.enter("\025/import bad.json")
        t.match(r"! bad.json.*2")
        t.see_draft("/import bad.json")
        t.enter("\025/export ~/all.json")
        t.enter("/import all.json")
        t.see("Imported 1 chat, with 2 messages")
        self.assertEqual(t.stored(2), ["Question", "Answer"])
