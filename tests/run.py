"""Sets up a virtual environment, then runs the linters and the tests. Other arguments go to pytest."""

import argparse
import hashlib
import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PROJECT = ROOT / "pyproject.toml"


def run(*command, **options):
    if code := subprocess.run(command, cwd=ROOT, **options).returncode:
        sys.exit(code)


def lower_bounds():
    """Each library that users install, at exactly the version that is declared to be enough."""
    project = tomllib.loads(PROJECT.read_text("utf-8"))["project"]
    extras = (each for name, each in project["optional-dependencies"].items() if name != "dev")
    return [requirement.replace(">=", "==") for requirement in sum(extras, project["dependencies"])]


def environment(name, requirements):
    """The folder of a venv's programs. Nothing is installed again until pyproject.toml changes."""
    folder = ROOT / name
    programs = folder / ("Scripts" if sys.platform == "win32" else "bin")
    stamp, wanted = folder / "installed", hashlib.sha256(PROJECT.read_bytes()).hexdigest()
    if not stamp.exists() or stamp.read_text() != wanted:
        if not programs.exists():
            run(sys.executable, "-m", "venv", folder)
        install = ("-m", "pip", "install", "--quiet", "--disable-pip-version-check")
        run(programs / "python", *install, "--editable", ".[dev]", *requirements)
        stamp.write_text(wanted)
    return programs


def main():
    parser = argparse.ArgumentParser("tests/run", description=__doc__, allow_abbrev=False)
    parser.add_argument("--quick", action="store_true", help="only ruff and the quick subset")
    parser.add_argument("--lowest", action="store_true", help="at the lower bounds, in .venv-lowest")
    options, for_pytest = parser.parse_known_args()
    programs = environment(".venv-lowest", lower_bounds()) if options.lowest else environment(".venv", [])

    run(programs / "ruff", "check", ".")
    run(programs / "ruff", "format", "--check", ".")
    if not (options.quick or options.lowest):
        run(programs / "mypy", "--platform", "linux")
        run(programs / "lint-imports")
    if not options.quick and (npm := shutil.which("npm")):
        quietly = ("--no-package-lock", "--no-audit", "--no-fund", "--silent")
        run(npm, "install", "--prefix", "tests/connectors", *quietly)

    # Where bytecode is not cached, each command that a test starts would compile the package.
    run(programs / "python", "-m", "compileall", "-q", "orchestrate")
    subset = ["--subset", "quick"] if options.quick else []
    cached = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    run(programs / "pytest", "--numprocesses", "auto", *subset, *for_pytest, env=cached)


if __name__ == "__main__":
    main()
