"""`ask` on a real terminal, where it draws rows again as the reply grows."""

import re
import sys

from terminal import ROOT, ScreenTest

sys.path.append(str(ROOT / "tests/commands"))
import tiny_model  # noqa: E402


class Printing(ScreenTest):
    program = "hearth"

    def test_a_reply_taller_than_the_terminal_is_shown_once(self):
        t = self.t
        model = tiny_model.write(t.home / "tiny", also_speaks="\n\t")
        words = ["ask", "-m", model, "Hi", *"--temperature 2 --seed 1 -n 700 --context 800".split()]
        words += ["--sparsity", "off"]
        t.open(f"{t.command(*words)} 2>/dev/null; echo DONE; exec cat", size=(20, 6))
        t.see("DONE")
        shown = t.tmux("capture-pane", "-p", "-S", "-")
        written = t.stored()[1]
        self.assertGreater(shown.count("\n"), 30)
        letters = [re.sub("[^a-z]", "", text).replace("code", "") for text in (shown, written)]
        self.assertEqual(*letters)
