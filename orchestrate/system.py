"""What Windows does differently: file names, long paths, private files and quoting."""

from __future__ import annotations

import os
import re
import sys
from unicodedata import normalize

IS_WINDOWS = sys.platform == "win32"
_LONGEST_NAME = 200  # Bytes. File systems take 255, and a copy adds its number.
_LONGEST_PLAIN_PATH = 247
_OWNER_ONLY = "D:P(A;OICI;FA;;;SY)(A;OICI;FA;;;BA)(A;OICI;FA;;;OW)"  # With the system and administrators.
_DEVICE = r"(?i)(CON|PRN|AUX|NUL|CONIN\$|CONOUT\$|(COM|LPT)[0-9¹²³]) *(\.|$)"
_NUMBERED = re.compile(r"[a-z]{1,20}-[0-9-]{1,99}\.[a-z]{1,9}").fullmatch  # As most are, and surely legal.


def split_name(name: str) -> tuple[str, str, str]:
    """A file name's stem, dot and ending."""
    return name.rpartition(".") if "." in name[-12:] else (name, "", "")


def legal_name(title: str) -> str:
    """A file name for any text. It is the same on every system, as files are passed between them."""
    if _NUMBERED(title):
        return title
    stem, dot, ending = split_name(re.sub(r'[\x00-\x1f/\\:*?"<>|]', "_", title).strip(" .") or "document")
    name = (stem.encode()[:_LONGEST_NAME].decode(errors="ignore") + dot + ending).rstrip(" .")
    return f"_{name}" if re.match(_DEVICE, name) else name


def name_key(name: str) -> str:
    """Equal for names that Windows or macOS takes for one file."""
    return normalize("NFC", name.upper().casefold())


def reachable(path: str | os.PathLike[str], within: int = 0) -> str:
    """The path, spelled so that Windows takes it at any length, with `within` more characters below it."""
    if not IS_WINDOWS or len(whole := os.path.abspath(path)) + within <= _LONGEST_PLAIN_PATH:
        return os.fspath(path)
    if whole.startswith("\\\\?\\"):
        return whole
    return "\\\\?\\" + (f"UNC{whole[1:]}" if whole.startswith("\\\\") else whole)


def keep_private(path: str | os.PathLike[str]) -> None:
    """Do on Windows what a new file's or folder's mode does elsewhere: keep other users out."""
    if sys.platform == "win32":
        import ctypes

        security, rights = ctypes.WinDLL("advapi32"), ctypes.c_void_p()
        parse = security.ConvertStringSecurityDescriptorToSecurityDescriptorW
        if not parse(_OWNER_ONLY, 1, ctypes.byref(rights), None):
            raise ctypes.WinError()
        # As with a mode, a disk that has no rights, such as a FAT stick, leaves the file as it is.
        security.SetFileSecurityW(reachable(path), 4, rights)  # DACL_SECURITY_INFORMATION
        ctypes.WinDLL("kernel32").LocalFree(rights)


def why_not(error: OSError) -> str:
    """What the system says of a file. Windows also denies one that is merely open, in Excel above all."""
    may_be_open = IS_WINDOWS and isinstance(error, PermissionError)
    return f"{error.strerror or error}{'; close it if another program has it open' if may_be_open else ''}"


def shell_word(text: str | os.PathLike[str]) -> str:
    """One argument of a command that is printed for the user to paste: for cmd and PowerShell, or for sh."""
    word = os.fspath(text)
    if not IS_WINDOWS:
        import shlex

        return shlex.quote(word)
    if re.fullmatch(r"[\w.:/\\=-]+", word):
        return word
    return '"' + re.sub(r'(\\*)("|$)', r"\1\1\2\2", word) + '"'


def setting(variable: str, value: str) -> str:
    """The command that sets an environment variable, in PowerShell or in sh."""
    if IS_WINDOWS:
        return "$env:{} = '{}'".format(variable, value.replace("'", "''"))
    return f"export {variable}={shell_word(value)}"
