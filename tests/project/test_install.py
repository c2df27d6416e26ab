"""`make install`, `make uninstall` and `make run`, on the program that is already built."""

import json
import os
import subprocess

from harness import BUILD, PROGRAM, ROOT, CommandTest, model


class ProjectTest(CommandTest):
    def command(self, *words, cwd="/"):
        done = subprocess.run(
            list(map(str, words)),
            env=self.env,
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        self.assertEqual(done.returncode, 0, done.stdout + done.stderr)
        return done

    def assert_works(self, program):
        """Preparing needs the calibration text, which must be inside the program."""
        self.command(program, "prepare", model())
        reply = self.command(program, "ask", "-m", model(), "--max-tokens", 3, "--json", "Hi")
        self.assertEqual(len(json.loads(reply.stdout)["ids"]), 3)


class Install(ProjectTest):
    def make(self, *words):
        built = f"MAKE=make --old-file={PROGRAM}", f"--old-file={PROGRAM}", f"BUILD={BUILD}"
        return self.command("make", "-s", *built, *words, cwd=ROOT)

    def test_uninstall_removes_all_that_install_made(self):
        stage = self.home / "a stage"
        places = f"DESTDIR={stage}", "PREFIX=/opt/h"
        self.make("install", *places)
        self.assertEqual(os.listdir(stage), ["opt"])
        for name in ("share/man/man1/hearth.1", "share/bash-completion/completions/hearth"):
            self.assertEqual((stage / "opt/h" / name).stat().st_mode & 0o777, 0o644)
        self.assertIn("hearth ", self.command(stage / "opt/h/bin/hearth", "--version").stdout)
        unit = (stage / "opt/h/share/systemd/user/hearth.service").read_text()
        self.assertIn('ExecStart="/opt/h/bin/hearth" serve', unit)
        self.make("uninstall", *places)
        self.assertEqual([path for path in stage.rglob("*") if not path.is_dir()], [])

    def test_installing_keeps_the_nvcc_of_the_build_though_path_has_lost_it(self):
        nvcc = self.write("toolkit/nvcc", "#!/bin/sh\necho sm_86\n")
        nvcc.chmod(0o755)
        self.write("built/cuda/kernels/settings", f"{nvcc} 12040  86\n")
        steps = self.command("make", "--dry-run", "install", f"BUILD={self.home}/built", cwd=ROOT)
        self.assertRegex(steps.stdout, f"{nvcc} .* -cubin -arch=sm_86")

    def test_run_without_a_terminal_prints_a_reply_and_its_figures(self):
        done = self.make("run", f"MODEL={model()}", "ARGS=--sparsity off", "SETUP=true")
        self.assertRegex(done.stdout, r"^> .*\?\n\s*\S+")
        self.assertRegex(done.stderr, r"tok(ens)?/s")
