"""Writing a translated export as YAML files."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import yaml

from orchestrate.data import FORMATS
from orchestrate.data.streams import open_private
from orchestrate.errors import FlowError
from orchestrate.flows.exports.exported import with_children
from orchestrate.flows.exports.translation import Translation

_LONGEST_INLINE = 12  # Lines of a template.


class _Dumper(yaml.SafeDumper):
    """Flow files give every scalar as text, so only what would read as null needs quotes for its type."""

    def ignore_aliases(self, data: Any) -> bool:
        return True

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)

    def represent_text(self, text: str) -> yaml.Node:
        is_plain = text in ("true", "false") or (text.isascii() and text.isdigit())
        tag = self.resolve(yaml.ScalarNode, text, (True, False)) if is_plain else "tag:yaml.org,2002:str"
        has_odd_breaks = any(mark in text for mark in "\x85\u2028\u2029")
        return self.represent_scalar(tag, text, '"' if has_odd_breaks else "|" if "\n" in text else None)


_Dumper.add_representer(str, _Dumper.represent_text)
_Dumper.add_representer(type(None), lambda dumper, _: dumper.represent_scalar("tag:yaml.org,2002:null", ""))


def as_yaml(data: Any) -> str:
    return yaml.dump(data, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=1000)


class _YamlFiles:
    def __init__(self, root: Translation, folder: Path) -> None:
        self.files: dict[Path, str] = {}
        self._folder = folder
        members = with_children(root)
        self._targets = {member.path.resolve(): self._claim(member.path.stem, ".yaml") for member in members}
        for member in members:
            target = self._targets[member.path.resolve()]
            data = {name: value for name, value in member.data.items() if value != {}}
            self.files[target] = as_yaml(self._plain(data, target.stem))

    def _claim(self, stem: str, extension: str) -> Path:
        taken = {path.name.casefold() for path in self.files}
        while f"{stem}{extension}".casefold() in taken:
            stem += "_"
        self.files[path := self._folder / f"{stem}{extension}"] = ""
        return path

    def _plain(self, value: Any, flow: str) -> Any:
        if isinstance(value, Path):
            return Path(os.path.relpath(self._targets.get(value.resolve(), value), self._folder)).as_posix()
        if isinstance(value, list):
            return [self._plain(member, flow) for member in value]
        if not isinstance(value, dict):
            return str.__str__(value) if isinstance(value, str) else value
        mapping = {str.__str__(name): self._plain(member, flow) for name, member in value.items()}
        is_template = list(mapping)[:3] == ["template", "format", "text"] and mapping["format"] in FORMATS
        if is_template and ((text := mapping["text"]).count("\n") >= _LONGEST_INLINE or "\r" in text):
            path = self._claim(f"{flow}.{mapping['template']}", FORMATS[mapping["format"]].extensions[0])
            self.files[path] = text + ("\r\n" if "\r" in text else "\n")  # Reading takes one line break off.
            mapping["text"] = {"file": path.name}
        return mapping


def write_conversion(root: Translation, folder: Path, overwrite: bool) -> list[Path]:
    """The files that were written, with the flow's own first."""
    files = _YamlFiles(root, folder).files
    for path in files:
        if path.exists() and not overwrite:
            raise FlowError("this file exists. Choose another folder, or add --overwrite.", path)
    folder.mkdir(parents=True, exist_ok=True)
    is_private = any(member.tenant.is_private for member in with_children(root))  # They hold its values.
    for path, text in files.items():
        if is_private:
            path.unlink(missing_ok=True)
        with open_private(path) if is_private else path.open("wb") as file:
            file.write(text.encode())
    return list(files)
