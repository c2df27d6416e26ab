"""How replies look and scroll, on good terminals and poor ones."""

import re
import unicodedata

from terminal import THINK, WAIT, ScreenTest

COLOUR = r"\033\[(\d+;)*(3[0-8]|4[0-8]|9[0-7])(;\d+)*m"


def cells(text):
    marks = sum(unicodedata.combining(c) > 0 for c in text)
    return len(text) - marks + sum(unicodedata.east_asian_width(c) == "W" for c in text)


def numbered(first, last):
    return "".join(f"line{n}\n\n" for n in range(first, last))


class Reading(ScreenTest):
    def test_markdown_is_rendered_as_it_streams(self):
        t = self.t
        t.start(size=(100, 30))
        reply = (
            "# Title\n\n- **bold** item\n\n> quoted\n\n|a|b|\n|-|-:|\n|left|22|\n\n```c\nreturn 0;"
        )
        t.say("Go", reply + WAIT + "\n```")
        t.see(
            " Title",
            " • bold item",
            " │ quoted",
            " a    │  b",
            " left │ 22",
            "▎ return 0;",
            without=["**", "```", "#"],
        )
        t.match(r"\033\[1m(\033\[\d+m)*bold", colours=True)
        t.match(r"38;5;133m(\033\[\d+m)*return", colours=True)

    def test_thinking_is_folded_and_can_be_turned_off(self):
        t = self.t
        t.start()
        t.say("Go", f"{THINK}private musing{WAIT}{THINK}The answer")
        t.see("▸ Thinking… · 2 words", without=["musing"])
        t.go()
        t.see("▸ Thought · 2 words", "The answer", without=["musing"])
        t.press("F9")
        t.see("│ private musing")
        t.enter("/think off")
        t.say("Again")
        self.assertEqual([request["think"] for request in t.requests()], [None, "off"])

    def test_scrolling_holds_still_while_a_reply_arrives(self):
        t = self.t
        t.start("--panel", "off")
        t.say("Go", numbered(0, 60) + WAIT + numbered(60, 90))
        t.see("line59")
        t.press("PPage")
        t.see("line49", "writing below", "Ctrl-End latest", without=["line59"])
        t.type("\033[<64;5;5M" * 2)
        before = t.see("line39", without=["line49"]).splitlines()[:20]
        t.go()
        self.assertEqual(t.see("more below").splitlines()[:20], before)
        t.press("C-Home")
        t.see(" you\n Go", "line0")
        t.press(*["NPage"] * 12)
        t.see("line89", without=["more below"])

    def test_scrolling_beside_the_panel_leaves_what_a_full_redraw_does(self):
        t = self.t
        t.start(model="deep", size=(120, 30))
        t.write("pace", "0.001")
        t.say(
            "Go", "".join(f"{'漢字 word ' * (n % 5)}{'abc'[n % 3] * 30}{n}\n" for n in range(120))
        )
        t.press("C-End", "S-Up", "S-Up")
        scrolled = t.see("more below", "a114", without=["b115"])
        t.press("F1")
        t.see("Help")
        t.press("q", "C-l")
        t.until(lambda screen: screen == scrolled, scrolled)

    def test_resizing_during_a_reply(self):
        t = self.t
        words = [f"w{n}x" for n in range(120)]
        t.start()
        t.say("Go", WAIT.join(" " + " ".join(words[n : n + 30]) for n in range(0, 120, 30)))
        t.type("my draft")
        for size in [(20, 5), (1, 1), (120, 40)]:
            t.resize(*size)
            t.go()
            t.until(lambda _: not (t.home / "go").exists())
        screen = t.see("w119x", "w0x", without=["▌"])
        self.assertEqual(re.findall(r"w\d+x", screen), words)
        t.see_draft("my draft")

    def test_long_code_and_wide_characters_leave_the_panel_alone(self):
        t = self.t
        code = "\tif (x)\t" + "call(one,two);" * 8
        wide = "a" + "漢字é́" * 25 + "👩‍💻❤️"
        t.start(size=(80, 30))
        rows = t.say("Go", f"```\n{code}\n```\n{wide} end").splitlines()[:27]
        pane = "".join(row.split("│")[0] for row in rows)
        squeezed = re.sub(r"[\s▎↳]", "", pane)
        self.assertIn(re.sub(r"\s", "", code) + wide[:-5] + "👩💻❤end", squeezed)
        self.assertEqual({cells(row.split("│")[0]) for row in rows}, {60})

    def test_strangers_text_is_inert(self):
        t = self.t
        t.start(size=(100, 30))
        t.say("Go", "a\033]0;owned\007b \033[2Jc\rd\be \u202ef &#27;[1m")
        t.paste("/rename t\033]2;owned\007 \u202ex")
        t.press("Enter")
        screen = t.see(
            "a^[]0;owned^Gb ^[[2Jc^Md^He <U+202E>f &#27;[1m", "]2;owned", without=["/rename"]
        )
        t.press("F2")
        screen += t.see("Chats", "]2;owned")
        self.assertNotIn("\u202e", screen)
        self.assertNotIn("owned", t.state("#{pane_title}"))

    def test_poor_terminals_and_locales(self):
        t = self.t
        settings = [
            {"LC_ALL": "C"},
            {"LC_ALL": "xx_YY.UTF-8"},
            {"TERM": "vt100"},
            {"TERM": "screen"},
            {"TERM": "never-heard-of"},
        ]
        for chat, variables in enumerate(settings, 1):
            with self.subTest(variables):
                t.start(**variables)
                t.enter("café")
                screen = t.see("Reply 1 to: café", "42.5 tok/s", without=["Ctrl-C stop"])
                self.assertRegex(screen, r"-{40}\+-|─{40}┴─")
                self.assertEqual(t.stored(chat)[0], "café")

    def test_a_locale_that_is_not_installed_still_tells_of_the_terminal(self):
        t = self.t
        t.start(LANG="", LC_CTYPE="UTF-8")  # as macOS sends it
        t.see("─┴─")
        t.start(LC_CTYPE="C")
        t.see("-+-")

    def test_ascii_draws_nothing_else(self):
        t = self.t
        t.start("--ascii", model="gpu-disk", size=(100, 30))
        t.write(
            "reply", f"{THINK}hm{THINK}- a\n  - b\n\n> c\n\n|d|e|\n|-|-|\n\n---\n```\n" + "x" * 99
        )
        t.enter("Go")
        screens = t.see("hit rate 90.0%")
        for key, text in [
            ("F4", "token"),
            ("Enter", "precision"),
            ("F2", "Search"),
            ("F1", "Writing"),
        ]:
            t.press(key)
            screens += t.see(text)
        self.assertEqual({c for c in screens if not c.isascii()}, set())

    def test_no_color(self):
        t = self.t
        t.start(model="gpu-disk", NO_COLOR=1)
        t.say("Go", "`code` and\n```c\nint x;\n```")
        t.match(r"■+□+·+ ?│")
        screens = t.text(colours=True)
        t.press("F4")
        t.match(r"█.*░")
        self.assertNotRegex(screens + t.text(colours=True), COLOUR)

    def test_the_background_is_asked_for_and_body_text_keeps_its_colour(self):
        t = self.t
        t.start()
        t.say("Go", "plain words\n```\ncode\n```")
        self.assertNotIn("48;5", t.text(colours=True))
        t.type("\033]11;rgb:ffff/ffff/ffff\033\\")
        t.match("48;5;255m", colours=True)
        t.match(r"^(\033\[(0|39|49)m| )*plain words", colours=True)
        t.enter("/theme dark")
        t.match("48;5;235m", colours=True)

    def test_copying(self):
        t = self.t
        reply = "Two:\n```\nfirst\n```\n```sh\n\tsecond\n```"
        t.start(size=(120, 30))
        t.say("Go", f"{THINK}hm{THINK}{reply}")
        t.press("F8")
        t.see("Copied the reply to the tmux buffer")
        self.assertEqual(t.tmux("show-buffer"), reply)
        t.enter("/copy 2")
        t.see("Copied the code")
        self.assertEqual(t.tmux("show-buffer"), "\tsecond\n")
        t.enter("/copy 3")
        t.see("no code block 3: that message has 2")

        t.start("-c", TMUX="")
        t.tmux("set", "set-clipboard", "on")
        t.press("M-Up", "1")
        t.see("Offered the code", "OSC 52")
        self.assertEqual(t.tmux("show-buffer"), "first\n")

    def test_only_code_that_would_be_copied_shows_its_number(self):
        t = self.t
        t.add_chat("One", "```sh\nolder\n```", "Two", "```c\nnewer\n```")
        t.start("-c")
        self.assertEqual(re.findall(r"▎ (\w+) +/copy 1", t.see("older", "newer")), ["c"])
        t.press("M-Up", "Up", "Up")
        t.until(lambda screen: re.findall(r"▎ (\w+) +/copy 1", screen) == ["sh"])

    def test_a_clipboard_that_hangs_is_given_up(self):
        t = self.t
        t.write("bin/wl-copy", "#!/bin/sh\nexec sleep 1000").chmod(0o755)
        t.add_chat("Question", "Answer")
        t.start("-c", TMUX="", WAYLAND_DISPLAY="gone", PATH=f"{t.home}/bin:{t.env['PATH']}")
        t.press("F8")
        t.see("Offered the reply")

    def test_help_lists_the_keys(self):
        t = self.t
        t.start()
        t.press("F1")
        t.match(r"Ctrl-O +Write the draft in \$EDITOR +/editor")
        t.press("End")
        t.see("Step back a token", without=["Ctrl-O"])
        t.press("q")
        t.see("New chat")
