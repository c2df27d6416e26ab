"""mk/setup.sh, on machines that are made of small scripts. Nothing is really installed."""

import os
import pty
import shutil
import subprocess

from harness import ROOT, CommandTest

REAL_TOOLS = ("sh", "awk", "env", "grep", "mkdir", "sed", "sort", "tr", "true")
APT_GET = """
case "$*" in
-s*) echo "$SIMULATED" ;;
*) echo "apt-get $*" >>"$HOME/log"; case "$*" in *install*) : >"$HOME/installed" ;; esac ;;
esac
"""
APT_CACHE = """
case "$*" in
pkgnames*) printf '%s\\n' $NVIDIA_PACKAGES ;;
*nvidia-cuda-toolkit) echo '  Candidate: 11.8.89~11.8.0-5~deb12u1' ;;
*) echo "  Candidate: ${2#cuda-nvcc-}.1-1" | tr - . ;;
esac
"""


class Setup(CommandTest):
    def setUp(self):
        super().setUp()
        self.env = {"HOME": str(self.home), "PATH": str(self.home / "bin"), "BUILD": "build"}
        self.tool("cc", "")
        self.tool("id", "echo 0")
        self.tool("pkg-config", '[ "$2" != "$LACKS" ] || [ -e "$HOME/installed" ]')
        for name in REAL_TOOLS:
            (self.home / "bin" / name).symlink_to(shutil.which(name))
        self.log = self.write("log", "")

    def tool(self, name, script):
        self.write(f"bin/{name}", f"#!/bin/sh\n{script}\n").chmod(0o755)

    def set_up(self, *jobs, status=0, typed=None):
        ours, terminal = pty.openpty()
        self.addCleanup(os.close, ours)
        self.addCleanup(os.close, terminal)
        os.write(ours, (typed or "").encode())
        done = subprocess.run(
            ["sh", ROOT / "mk/setup.sh", *jobs],
            env=self.env,
            cwd=self.home,
            stdin=terminal if typed else subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        self.assertEqual((done.returncode, done.stdout), (status, ""), done.stderr)
        return done.stderr

    def test_a_complete_machine_is_left_alone(self):
        self.tool("apt-get", APT_GET)
        self.assertEqual((self.set_up("build", "nvcc"), self.log.read_text()), ("", ""))

    def test_only_what_is_missing_is_announced_and_installed(self):
        self.tool("apt-get", APT_GET)
        self.env["LACKS"] = "jansson"
        self.assertEqual(self.set_up("build"), "Installing with apt-get: libjansson-dev\n")
        self.assertRegex(self.log.read_text(), "install .*recommends libjansson-dev\n$")

    def test_others_than_root_use_sudo_or_are_told_what_to_run(self):
        self.tool("apt-get", APT_GET)
        self.tool("id", "echo 1000")
        self.env["LACKS"] = "inih"
        self.assertRegex(self.set_up("build", status=1), "As root.*\n.*libinih-dev")
        self.assertEqual(self.log.read_text(), "")
        self.tool("sudo", 'shift; exec "$@"')
        self.assertIn("with sudo apt-get: libinih-dev", self.set_up("build"))

    def test_other_distributions_are_told_their_packages(self):
        self.env["LACKS"] = "sqlite3"
        self.assertIn("development files: sqlite3", self.set_up("build", status=1))
        self.tool("pacman", "exit 1")
        self.assertIn("pacman -S --needed sqlite\n", self.set_up("build", status=1))
        self.tool("dnf", "exit 1")
        self.assertIn("dnf install sqlite-devel\n", self.set_up("build", status=1))

    def offer(self, driver, capability, **options):
        self.tool("apt-get", APT_GET)
        self.tool("apt-cache", APT_CACHE)
        self.tool("nvidia-smi", f"case $1 in *driver*) echo {driver};; *) echo {capability};; esac")
        return self.set_up("nvcc", **options)

    def test_the_nvcc_on_offer_suits_the_driver_and_the_card(self):
        self.assertIn("recommends nvidia-cuda-toolkit", self.offer("535.261.03", 8.6))
        self.assertIn("from 12.8 to 13.x", self.offer("580.65", 12.0))
        self.assertIn("too old", self.offer("440.33", 7.5))
        self.env["NVIDIA_PACKAGES"] = "cuda-nvcc-12-4 cuda-nvcc-13-0 cuda-nvcc-12-9"
        self.assertIn("cuda-nvcc-13-0", self.offer("580.65", 8.6))
        self.assertIn("cuda-nvcc-12-9", self.offer("580.65", 6.1))
        self.assertIn("cuda-nvcc-12-9", self.offer("570.10", 8.6))
        self.env["SIMULATED"] = "Inst libnvidia-compute-535 (535.1)"
        self.assertNotIn("apt-get", self.offer("570.10", 8.6))
        self.assertEqual(self.log.read_text(), "")

    def test_nvcc_is_installed_on_a_yes_and_not_offered_again_after_a_no(self):
        self.offer("535.1", 8.6, typed="\n")
        self.assertRegex(self.log.read_text(), "install .* nvidia-cuda-toolkit")
        self.log.write_text("")
        self.offer("535.1", 8.6, typed="n\n")
        self.assertEqual((self.offer("535.1", 8.6, typed="y\n"), self.log.read_text()), ("", ""))
