"""From `make dist` to a program that runs once its source has gone."""

import shutil

from harness import ROOT
from test_install import ProjectTest


class Packages(ProjectTest):
    def test_installed_programs_need_no_checkout(self):
        self.command("make", "dist", f"BUILD={self.home}", cwd=ROOT)
        self.command("tar", "-xf", *self.home.glob("*.tar.gz"), cwd=self.home)
        [source] = self.home.glob("hearth-*/Makefile")
        make = "make", "-C", source.parent, "-j2", "CFLAGS=-O0", "NVCC="
        self.command(*make, "install", f"PREFIX={self.home}/prefix")
        programs = [self.home / "prefix/bin/hearth"]
        if shutil.which("dpkg-shlibdeps"):
            self.env |= {"DEBFULLNAME": "The lab's builds", "DEBEMAIL": "builds@example.org"}
            self.command(*make, "deb")
            [package] = source.parent.glob("build/*.deb")
            control = self.command("dpkg-deb", "-f", package).stdout
            self.assertRegex(control, "Depends: .*libsqlite3-0")
            self.assertIn("Maintainer: The lab's builds <builds@example.org>\n", control)
            self.command("dpkg-deb", "-x", package, self.home / "unpacked")
            programs.append(self.home / "unpacked/usr/bin/hearth")
        else:
            print("skipped: the Debian package needs dpkg-dev")
        shutil.rmtree(source.parent)
        for program in programs:
            self.assert_works(program)
            shutil.rmtree(self.cache)
