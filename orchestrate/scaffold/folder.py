"""Writing a new project's files."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from orchestrate.errors import FlowError, did_you_mean

_PACKAGE = Path(__file__).parent.parent
_SAMPLES = (_PACKAGE / "samples", _PACKAGE.parent / "samples")  # In a wheel, and in a checkout.


def write_new(folder: Path, files: Mapping[str, bytes]) -> None:
    """If any of the files exists, none is written."""
    if taken := [name for name in files if (folder / name).exists() or (folder / name).is_symlink()]:
        cause = f"it already holds {', '.join(taken)}. Name another folder: nothing is overwritten."
        raise FlowError(cause, folder, code="exists")
    if folder.exists() and not folder.is_dir():
        raise FlowError("this is a file. Name a folder.", folder, code="exists")
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        with (folder / name).open("xb") as file:
            file.write(content)


def sample_files(name: str) -> dict[str, bytes]:
    samples = next(folder for folder in _SAMPLES if folder.is_dir())
    names = sorted(folder.name for folder in samples.iterdir() if folder.is_dir())
    if name not in names:
        hint = f"{did_you_mean(name, names)} The samples are: {', '.join(names)}."
        raise FlowError(f'there is no sample "{name}".{hint}')
    sample = samples / name
    files = sorted(path for path in sample.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    return {file.relative_to(sample).as_posix(): file.read_bytes() for file in files}
