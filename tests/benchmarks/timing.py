"""Running programs in turn as whole processes, and comparing what they wrote."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median
from typing import NamedTuple

HERE = Path(__file__).resolve().parent
OUT = "{out}"  # Stands for the output folder in a command.
ORCHESTRATE = (sys.executable, "-m", "orchestrate")


class Cost(NamedTuple):
    wall: float
    cpu: float
    megabytes: float


@dataclass
class Contender:
    """`finish` gets the output folder and the printed JSON. Neither it nor `setting` is timed."""

    name: str
    command: list
    finish: Callable | None = None
    is_peer: bool = False
    writes: bool = True
    setting: Callable = lambda: nullcontext({})  # Gives more environment variables while it lasts.
    exit_code: int = 0
    costs: list[Cost] = field(default_factory=list)

    @property
    def cost(self):
        return Cost(*map(median, zip(*self.costs, strict=True)))


@dataclass
class Bench:
    peers: Path
    folder: Path
    scale: float
    repeats: int

    def scaled(self, records):
        return max(20, round(records * self.scale))

    def race(self, contenders, peers_once=False):
        """Each round runs everyone once. In the first, all must write what the first of them wrote."""
        expected, out = self.folder / "expected", self.folder / "out"
        for lap in range(self.repeats):
            for contender in contenders:
                if lap and peers_once and contender.is_peer:
                    continue
                self._run(contender, out)
                if lap == 0 and contender is contenders[0]:
                    shutil.rmtree(expected, ignore_errors=True)
                    out.rename(expected)
                elif lap == 0 and contender.writes and any(expected.iterdir()):
                    self._compare(expected, out, contender.name)
        for leftover in (expected, out, self.folder / "home"):
            shutil.rmtree(leftover, ignore_errors=True)
        return contenders

    def _run(self, contender, out):
        for folder in (out, self.folder / "home"):
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
        command = [str(out if part == OUT else part) for part in contender.command]
        with contender.setting() as variables:
            contender.costs.append(self._timed(command, variables, contender.exit_code))
            if contender.finish:
                contender.finish(out, json.loads((self.folder / "stdout").read_bytes()))

    def _timed(self, command, variables, exit_code=0):
        environment = os.environ | variables | self._variables()
        environment.pop("PYTHONDONTWRITEBYTECODE", None)
        with open(self.folder / "stdout", "wb") as stdout, open(self.folder / "stderr", "wb") as stderr:
            # A child starts with its parent's peak memory as its own, so a fresh, small parent measures it.
            timer = [sys.executable, "-S", HERE / "timer.py", self.folder / "cost", *command]
            failed = subprocess.call(timer, stdout=stdout, stderr=stderr, env=environment) != exit_code
        if failed:
            said = (self.folder / "stderr").read_text() + (self.folder / "stdout").read_text()
            sys.exit(f"{' '.join(command)} failed:\n{said[:3000]}")
        return Cost(*map(float, (self.folder / "cost").read_text().split()))

    def _variables(self):
        return {
            "ORCHESTRATE_HOME": str(self.folder / "home"),
            "PYTHONPATH": os.pathsep.join(map(str, (HERE.parents[1], self.folder / "libraries"))),
            "PYTHONPYCACHEPREFIX": str(self.folder / "bytecode"),
        }

    def warm_up(self):
        """Compile to bytecode, as installing does, everything that the programs import."""
        self._timed([sys.executable, str(HERE / "warm_up.py")], {})

    def _compare(self, expected, out, name):
        command = [sys.executable, self.peers / "compare.py", expected, out]
        compared = subprocess.run(command, capture_output=True, text=True)
        if compared.returncode:
            sys.exit(f"{name} wrote something else into {out} than {expected} holds: {compared.stderr}")


def row(*cells):
    print("| " + " | ".join(cells) + " |", flush=True)


def table(title, *columns):
    print(f"\n### {title}\n")
    row(*columns)
    row(*["---"] * len(columns))


def figures(cost):
    return f"{cost.wall:.2f}", f"{cost.cpu:.2f}", f"{cost.megabytes:.0f}"


def report(title, contenders):
    """One row for each, with every peer's time divided by its own."""
    peers = [contender for contender in contenders if contender.is_peer]
    table(title, "Program", "Wall s", "CPU s", "Peak MB", *(f"Against {peer.name}" for peer in peers))
    for each in contenders:
        ratios = ("" if each.is_peer else f"{peer.cost.wall / each.cost.wall:.2f}" for peer in peers)
        row(each.name, *figures(each.cost), *ratios)
