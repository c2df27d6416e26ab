"""The manual's pages are well formed, and the shells' completion scripts work."""

import shlex
import shutil
import subprocess

from harness import BUILD, PATIENCE_S, ROOT, CommandTest, model

SCRIPTS = ROOT / "man/completion"


class Tools(CommandTest):
    def tool(self, *words):
        if not shutil.which(words[0]):
            self.skipTest(f"{words[0]} is not installed")
        env = self.env | {"PATH": f"{BUILD}:{self.env['PATH']}"}
        done = subprocess.run(
            words, env=env, cwd=self.home, capture_output=True, text=True, timeout=PATIENCE_S
        )
        self.assertEqual((done.returncode, done.stderr), (0, ""), done.stdout)
        return done.stdout

    def test_the_pages_pass_lint(self):
        self.assertEqual(self.tool("mandoc", "-T", "lint", *ROOT.glob("man/hearth.*")), "")

    def check_completion(self, complete):
        self.write("notes.txt", "")
        self.write("novels/one", "")
        self.ask("Hi")
        for line, offers in [
            ("hearth p", ["plan", "prepare", "pull"]),
            ("hearth ask --top", ["--top-k", "--top-p"]),
            ("hearth eval --chu", ["--chunks"]),
            ("hearth ask --chu", []),
            ("hearth --threads 2 bench --sparsity ", ["auto", "fast", "off", "safe"]),
            ("hearth chats s", ["search", "show"]),
            ("hearth eval no", ["notes.txt", "novels"]),
            ("hearth inspect --export no", ["novels"]),
            ("hearth doctor no", []),
            (f"hearth ask -m {model().parent}/ti", [str(model())]),
        ]:
            found = {offer.split("\t")[0].rstrip("/") for offer in complete(line).splitlines()}
            self.assertEqual(sorted(found - {""}), offers, line)

    def bash(self, line, *words):
        script = """source "$1"; COMP_LINE=$2 COMP_POINT=${#2} COMP_WORDS=("${@:3}")
            COMP_CWORD=$(($# - 3)); _hearth hearth; printf '%s\\n' "${COMPREPLY[@]}" """
        words = words or line.split(" ")
        return self.tool("bash", "-c", script, "bash", SCRIPTS / "hearth.bash", line, *words)

    def test_bash(self):
        self.check_completion(self.bash)
        self.assertEqual(self.bash("hearth --kv=f", "hearth", "--kv", "=", "f"), "f16\n")

    def test_fish(self):
        script = f"source {shlex.quote(str(SCRIPTS / 'hearth.fish'))}; complete -C $argv[1]"
        self.check_completion(lambda line: self.tool("fish", "-N", "-c", script, line))

    def test_zsh(self):
        # zsh completes only at a terminal, so these stand in for its completion system.
        script = """compset() { return 1 }
            _describe() { print -rl -- ${${(P)2}%%:*} }
            _files() { [[ $1 ]] && print -rl -- $PREFIX*(N/) || print -rl -- $PREFIX*(N) }
            words=("${(@s: :)2}"); CURRENT=$#words PREFIX=$words[-1]
            fpath=($1); autoload _hearth; _hearth || true"""
        self.check_completion(lambda line: self.tool("zsh", "-fc", script, "zsh", SCRIPTS, line))
