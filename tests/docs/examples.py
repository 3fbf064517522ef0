"""Finds the examples of a page of the manual, and runs them. docs/contributing.md gives the conventions.

Run as a script, it rewrites the output that the named pages show, wherever that is no longer true.
"""

import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

ROOT = Path(__file__).parents[2]
SHOWN_PORTS = ("8765", "8766")
SHOWN_HOME = "~/.local/share/orchestrate"
SHOWN_FOLDER = "/home/you"
END = "\x1e"

FENCE = re.compile(r"^(?P<ticks>`{3,})(?P<language>\w*)\n(?P<body>.*?)^(?P=ticks)$", re.M | re.S)
COMMAND = re.compile(r"^\$ (?P<command>(?:.*\\\n)*.*)\n(?P<output>(?:(?!\$ ).*\n)*)", re.M)
FILE_NAME = re.compile(r"`([\w./-]+\.\w+)`|<!-- file: (\S+) -->")
STRAY_CODE = re.compile(r"(?<=\n\n) {4,}\S|^ *(```|~~~)", re.M)
CHANGING = {
    "RUN": r"\d{8}-\d{6}-[0-9a-f]{6}(\.[0-9a-f]{10})?",
    "TIME": r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?\+00:00",
    "HASH": r"\b([0-9a-f]{16}){1,4}\b",
    "ADDRESS": r"127\.0\.0\.1:\d+",
    "": r" +$",
}


@dataclass
class Example:
    kind: str  # file, command, python, or unmarked: a block that is none of these.
    line: int
    source: str
    name: str = ""
    output: slice | None = None  # Where in the page its output stands.


def examples_in(page):
    found, end = [], 0
    for block in FENCE.finditer(page):
        found += stray_code(page, end, block.start())
        above = page[end : block.start()].strip().rpartition("\n\n")[2]
        line, language, body = line_at(page, block.start()), block["language"], block["body"]
        file = FILE_NAME.match(above.splitlines()[-1] if above.endswith("-->") else above)
        end = block.end()
        if re.search(r"<!-- not run: .+ -->$", above):
            continue
        if language == "console" and body.startswith("$ "):
            for typed in COMMAND.finditer(page, *block.span("body")):
                where = slice(*typed.span("output"))
                found.append(Example("command", line_at(page, typed.start()), typed["command"], output=where))
        elif file:
            found.append(Example("file", line, body, file[1] or file[2]))
        elif language == "python":
            found.append(Example("python", line, body))
        elif language == "text" and not above and found and found[-1].kind == "python":
            found[-1].output = slice(*block.span("body"))
        else:
            found.append(Example("unmarked", line, body))
    return found + stray_code(page, end, len(page))


def stray_code(page, start, end):
    return [
        Example("unmarked", line_at(page, m.start()), m[0]) for m in STRAY_CODE.finditer(page, start, end)
    ]


def line_at(page, position):
    return page.count("\n", 0, position) + 1


def shows(shown, printed):
    """Whether the page shows what was printed, but for what differs from run to run."""
    for name, pattern in CHANGING.items():
        shown, printed = (re.sub(pattern, name, text, flags=re.M) for text in (shown, printed))
    pattern = ".*?".join(map(re.escape, re.split(r"^ *\.\.\.\n|\.\.\.", shown, flags=re.M)))
    return re.fullmatch(pattern, printed, re.S) is not None


class Terminal:
    """One shell, in a folder that holds the samples. Closing it ends all that it started."""

    def __init__(self, folder):
        self.folder, self.home, self.ports = folder / "work", folder / "home", free_ports()
        shutil.copytree(ROOT / "samples", self.folder / "samples")
        path = os.pathsep.join([str(Path(sys.executable).parent), os.defpath])
        environment = {"PATH": path, "HOME": folder, "ORCHESTRATE_HOME": self.home, "LANG": "C.UTF-8"}
        environment |= {"USER": "you", "PYTHONUNBUFFERED": "1"}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        self.shell = subprocess.Popen(
            ["bash"], cwd=self.folder, env=environment, encoding="utf-8", start_new_session=True, **pipes
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with suppress(ProcessLookupError):
            os.killpg(self.shell.pid, signal.SIGKILL)
        self.shell.communicate()

    def run(self, example):
        source = re.sub(rf"\b({'|'.join(SHOWN_PORTS)})\b", lambda shown: self.ports[shown[0]], example.source)
        if example.kind == "command":
            return self.start_server(source) if source.endswith("&") else self.type(source)
        path = self.folder / self.type("pwd").strip().removeprefix(SHOWN_FOLDER).lstrip("/")
        path /= example.name or "example.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(source, encoding="utf-8")
        if example.kind == "file":
            return ""
        printed = self.type("python example.py 2>&1")
        assert self.type("echo $?") == "0\n", f"line {example.line}:\n{printed}"
        return printed

    def type(self, command):
        self.shell.stdin.write(f"{{ {command}\n}} </dev/null\nstatus=$?; echo {END}; (exit $status)\n")
        self.shell.stdin.flush()
        printed = ""
        while not printed.endswith(f"{END}\n"):
            line = self.shell.stdout.readline()
            assert line, f"The shell ended at: {command}\n{printed}"
            printed += line
        printed = printed.removesuffix(f"{END}\n")
        assert "Traceback (most" not in printed, f"{command}\n{printed}"
        return self.as_shown(printed + "\n" * bool(printed and not printed.endswith("\n")))

    def start_server(self, command):
        self.type(f"{command.removesuffix('&')} >/dev/null 2>&1 &")
        port = next(port for port in self.ports.values() if port in command)
        for _ in range(1200):
            with suppress(OSError), socket.create_connection(("127.0.0.1", int(port))):
                return ""
            time.sleep(0.05)
        raise AssertionError(f"{command} did not come to listen on its port.")

    def as_shown(self, printed):
        printed = printed.replace(str(self.home), SHOWN_HOME)
        for shown, port in self.ports.items():
            printed = printed.replace(f":{port}", f":{shown}")
        return printed.replace(str(self.folder), SHOWN_FOLDER)


def free_ports():
    with socket.create_server(("127.0.0.1", 0)) as one, socket.create_server(("127.0.0.1", 0)) as other:
        return dict(zip(SHOWN_PORTS, (str(each.getsockname()[1]) for each in (one, other)), strict=True))


def untrue_in(page, folder):
    """Each example whose output is not as the page shows it, with what it printed."""
    with Terminal(folder) as terminal:
        ran = [
            (example, terminal.run(example)) for example in examples_in(page) if example.kind != "unmarked"
        ]
    return [
        (example, printed)
        for example, printed in ran
        if example.output and not shows(page[example.output], printed)
    ]


def refresh(path):
    page = path.read_text(encoding="utf-8")
    with TemporaryDirectory() as folder:
        for example, printed in reversed(untrue_in(page, Path(folder).resolve())):
            page = page[: example.output.start] + printed + page[example.output.stop :]
    path.write_text(page, encoding="utf-8")


if __name__ == "__main__":
    for name in sys.argv[1:]:
        refresh(Path(name))
