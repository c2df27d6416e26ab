"""Includes follow the rooms: a folder uses only those below it, and a library has one home."""

import re
import unittest

from harness import ROOT

# The first folder that fits a file decides.
MAY_INCLUDE = {
    "app/": ("app/", "cuda/", "data/", "engine/", "planner/", "tui/"),
    "tui/": ("tui/", "engine/base/"),
    "data/": ("data/", "engine/base/"),
    "planner/": ("planner/", "engine/base/"),
    "cuda/": ("cuda/", "engine/"),
    "engine/base/": ("engine/base/",),
    "engine/": ("engine/",),
}
# Inside a room, from the bottom up: a folder includes only those before it.
STOREYS = {
    "engine/": (
        "base model formats import pack device disk cpu run text prepare".split()
    ),
    "app/": "output cli planning model evaluate service server screen cli/commands main.c".split(),
}
HOMES = {
    r"ini\.h": "app/",
    r"n?curses.*|term\.h|readline/.*|cmark-gfm.*": "tui/",
    r"sqlite3\.h|curl/.*": "data/",
    r"sys/socket\.h|netdb\.h": ("data/", "app/server/"),
    r"microhttpd\.h": "app/server/",
    r"glpk\.h": "planner/",
    r"cuda.*": "cuda/",
    r"pcre2\.h": "engine/",
    r"criterion/.*": "tests/",
}
# What data/ keeps to itself.
PRIVATE = ("data/chats/", "data/models/")


def storey(room, path):
    """The place of the deepest folder that holds the file. An unlisted folder has none."""
    folders = [folder for folder in STOREYS[room] if f"{path}/".startswith(f"{room}{folder}/")]
    return STOREYS[room].index(max(folders, key=len))


def looks_up(path, header):
    rooms = [room for room in STOREYS if path.startswith(room) and header.startswith(room)]
    return any(storey(room, header) > storey(room, path) for room in rooms)


def is_allowed(path, bracket, header):
    if bracket == "<":
        homes = [home for pattern, home in HOMES.items() if re.fullmatch(pattern, header)]
        return all(path.startswith(home) for home in homes)
    allowed = next(rooms for folder, rooms in MAY_INCLUDE.items() if path.startswith(folder))
    hidden = header.startswith(PRIVATE) and not path.startswith("data/")
    inside = header.startswith(allowed) and ".." not in header
    return inside and not hidden and not looks_up(path, header)


class Includes(unittest.TestCase):
    def test_follow_the_rooms(self):
        includes = [
            (str(path.relative_to(ROOT)), *found)
            for room in MAY_INCLUDE
            for path in (ROOT / room).rglob("*")
            if path.suffix in (".c", ".h", ".cu", ".cuh")
            for found in re.findall(r'^\s*#\s*include\s*(["<])([^">]+)', path.read_text(), re.M)
        ]
        self.assertGreater(len(includes), 100)
        self.assertEqual([include for include in includes if not is_allowed(*include)], [])

    def test_the_rule_refuses_what_it_should(self):
        self.assertFalse(is_allowed("engine/run/session.c", '"', "app/cli/settings.h"))
        self.assertFalse(is_allowed("engine/base/file.c", '"', "engine/model/model.h"))
        self.assertFalse(is_allowed("engine/cpu/device.c", '"', "engine/run/session.h"))
        self.assertFalse(is_allowed("app/cli/help.c", '"', "app/service/service.h"))
        self.assertTrue(is_allowed("app/cli/commands/ask.c", '"', "app/service/service.h"))
        self.assertFalse(is_allowed("app/main.c", "<", "sqlite3.h"))
