"""The package as a user gets it: built, installed far from the checkout, and run there."""

import json
import re
import shutil
import subprocess
import sys
import sysconfig
import tomllib
import venv
import zipfile
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PACKAGED = ("pyproject.toml", "README.md", "LICENSE", ".gitignore", "orchestrate", "samples")


def run(*command, cwd):
    done = subprocess.run(
        [str(part) for part in command], cwd=cwd, capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def environment(folder):
    """The bin folder of a new venv that borrows this one's libraries, but not its link to the checkout."""
    venv.create(folder, symlinks=True)
    libraries = Path(sysconfig.get_path("purelib", "venv", {"base": folder}))
    for library in Path(sysconfig.get_path("purelib")).iterdir():
        if "orchestrate" not in library.name:
            (libraries / library.name).symlink_to(library)
    return folder / "bin"


def pip(programs, action, *arguments):
    offline = ("--no-deps", "--no-index", "--no-build-isolation", "--no-cache-dir")
    run(programs / "python", "-m", "pip", action, *offline, *arguments, cwd=programs)


@pytest.fixture
def repository(tmp_path):
    """A git repository with the work tree's files, so that uncommitted changes are tested too."""
    folder = tmp_path / "repository"
    folder.mkdir()
    for name in PACKAGED:
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, folder / name)
    run("git", "init", cwd=folder)
    run("git", "add", ".", cwd=folder)
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false")
    run("git", *identity, "commit", "--message", "Package", cwd=folder)
    return folder


def wheel_of(repository, programs):
    pip(programs, "wheel", "--wheel-dir", repository.parent, repository)
    return next(repository.parent.glob("*.whl"))


def git_url_of(repository, programs):
    return f"git+{repository.as_uri()}"


@pytest.mark.parametrize("source", [wheel_of, git_url_of])
def test_once_installed_it_imports_the_applicants_with_no_file_from_the_checkout(
    source, repository, tmp_path
):
    programs, work = environment(tmp_path / "venv"), tmp_path / "work"
    pip(programs, "install", source(repository, programs))
    shutil.rmtree(repository)
    work.mkdir()

    location = run(programs / "python", "-c", "import orchestrate; print(orchestrate.__file__)", cwd=work)
    run(programs / "orchestrate", "init", "--sample", "import-applicants", cwd=work)
    (flow,) = work.rglob("flow.yaml")
    result = json.loads(run(programs / "orchestrate", "run", flow, "--sandbox", "--json", cwd=work))

    assert Path(location).is_relative_to(tmp_path / "venv")
    assert [(batch["count"], batch["outcome"]) for batch in result["loops"][0]["batches"]] == [
        (1000, "accepted"),
        (1000, "accepted"),
        (500, "accepted"),
    ]


def test_the_declared_libraries_are_those_that_are_imported():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    extras = (each for name, each in project["optional-dependencies"].items() if name != "dev")
    declared = {re.match(r"[\w-]+", each)[0] for each in sum(extras, project["dependencies"])}
    source = "\n".join(path.read_text("utf-8") for path in (ROOT / "orchestrate").rglob("*.py"))
    found = re.findall(r"^ *(?:import (\w+)[\w.]*(?: as \w+)?$|from (\w+)[\w.]* import )", source, re.M)
    modules = {"".join(names) for names in found} - sys.stdlib_module_names - {"orchestrate"}
    providers = packages_distributions()
    imported = {name.lower().replace("_", "-") for module in modules for name in providers[module]}

    assert {name for name in imported - declared if not name.startswith("types-")} == {
        "distributed"
    }  # By dask.
    assert declared - imported <= {
        "cryptography",
        "tzdata",
        "icukit-pyicu",
        "pyicu-wheels",
    }  # Used by others.


def test_the_wheel_holds_the_types_the_data_the_samples_and_the_licence(repository, tmp_path):
    tracked = run("git", "ls-files", "orchestrate", "samples", cwd=repository).splitlines()
    with zipfile.ZipFile(wheel_of(repository, environment(tmp_path / "venv"))) as wheel:
        held = set(wheel.namelist())

    assert {"orchestrate/py.typed", "orchestrate/sandbox/schema.toml", "orchestrate/report/page.html"} <= held
    assert {name for name in held if ".dist-info/" not in name} == {
        f"orchestrate/{name.removeprefix('orchestrate/')}" for name in tracked
    }
    assert any(name.endswith(".dist-info/licenses/LICENSE") for name in held)
