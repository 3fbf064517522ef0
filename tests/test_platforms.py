"""What must hold on Windows and macOS as on Linux. `tests/windows` runs these on Windows' Python."""

import ctypes
import json
import os
import socket
import subprocess
import sys

import pytest
from servers import Answer, Server

import orchestrate as o

on_windows = pytest.mark.skipif(sys.platform != "win32", reason="only Windows does this")


def storing(*titles):
    keep = {"store": "Keep", "document": "item", "title": "{{item}}"}
    return json.dumps({"steps": [{"loop": "Each", "items": titles, "steps": [keep]}]})


@pytest.mark.parametrize("encoding", ["", "cp1252", "ascii"])
def test_piped_output_is_utf8_whatever_the_systems_encoding(cli, write, monkeypatch, encoding):
    monkeypatch.setenv("PYTHONIOENCODING", encoding)
    with Server(Answer(400, "nie ma Łukasza 山")) as server:
        done = cli("batch", write("żółć.csv", "id\nŁukasz\n"), "--key", "item.id", "--post", server.url)
    assert (done.returncode, "nie ma Łukasza 山" in done.stdout + done.stderr) == (1, True)
    assert "Łukasz" in cli("records", "last").stdout
    assert cli("records", "last", "--json").json[0]["key"] == "Łukasz"
    assert "Łódź" in cli("run", "Łódź.yaml").stderr


def test_standard_input_arrives_byte_for_byte_and_leaves_no_copy(tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setenv("TMPDIR", str(scratch))
    with Server() as server:
        command = [sys.executable, "-m", "orchestrate", "batch", "-", "--post", server.url]
        subprocess.run(command, input='id,note\n1,"Ł\r\nb\nc\x1a"\n'.encode(), check=True)
    assert '"Ł\r\nb\nc\x1a"' in server.requests[0].text
    assert os.listdir(scratch) == []


def test_an_open_file_is_a_source(write):
    with write("in.csv", "id\n1\n2\n").open("rb") as file:
        assert [row.id for row in o.read(file)] == ["1", "2"]


def test_any_title_gives_a_file_that_every_system_takes(cli, write, tmp_path):
    names = {
        "NUL": "_NUL",
        "con.tar.txt": "_con.tar.txt",
        "COM1 .txt": "_COM1 .txt",
        "console.txt": "console.txt",
        "12:30?.txt": "12_30_.txt",
        "end. ": "end",
        "Pay.txt": "Pay.txt",
        "PAY.txt": "PAY-2.txt",
        "caf\xe9.txt": "caf\xe9.txt",
        "cafe\u0301.txt": "cafe\u0301-2.txt",
        "x" * 199 + " and more": "x" * 199,
    }
    assert cli("run", write("flow.yaml", storing(*names)), "--out", "out").returncode == 0
    stored = {title: (tmp_path / "out" / name).read_text("utf-8") for title, name in names.items()}
    assert stored == {title: title for title in names}


def test_a_document_past_260_characters_of_path_is_stored_and_purged(cli, write, home):
    assert cli("run", write("flow.yaml", storing("x" * 200 + ".txt"))).returncode == 0
    (folder,) = home.glob("runs/*/documents")
    assert os.listdir(folder) == ["x" * 200 + ".txt"]
    cli("purge", "last")
    assert not folder.exists()


def test_a_pattern_that_the_shell_left_alone_finds_its_files(cli, write):
    for name in "ab":
        write(f"{name}.csv", f"id\n{name}\n")
        write(f"flows/{name}.yaml", "steps: [{log: Say, message: hello}]")
        write(
            f"flows/{name}.test.yaml",
            f"flow: {name}.yaml\ntests: [{{name: runs, expect: {{status: succeeded}}}}]",
        )
    assert cli("batch", "*.csv", "--json").loop["read"] == 2
    assert len(cli("check", "flows/?.yaml", "--json").json["flows"]) == 2
    assert len(cli("test", "flows/*.test.yaml", "--json").json["tests"]) == 2


def test_no_other_argument_is_taken_for_a_pattern_or_a_variable(cli, write, monkeypatch):
    monkeypatch.setenv("PRICE", "9")
    write("in.xml", "<all><one><a>$PRICE %PRICE%</a></one><one><a>9 9</a></one><one><a>9 9</a></one></all>")
    write("all/decoy", "")
    done = cli("batch", "in.xml", "--items", "/*/*", "--filter", "item.a == '$PRICE %PRICE%'", "--json")
    assert (done.loop["read"], done.loop["filtered"]) == (3, 2)


@on_windows
def test_a_tilde_is_the_users_folder(cli, write, tmp_path, monkeypatch):
    monkeypatch.setenv("USERPROFILE", str(write("ann/in.csv", "id\n1\n").parent))
    cli("batch", "~\\in.csv", "--out", "~/out")
    assert os.listdir(tmp_path / "ann/out") == ["batch-00001.csv"]


def test_a_printed_command_runs_in_this_systems_shell(cli, tmp_path):
    printed = cli("init", "--sample", "approval", "Ann's R&D flows").stdout.splitlines()[-1]
    command = printed.strip().replace("orchestrate run", f"{sys.executable} -m orchestrate run", 1)
    assert subprocess.run(command, shell=True, cwd=tmp_path, capture_output=True).returncode == 4


def test_a_named_time_zone_needs_no_database_on_the_system(cli, write, monkeypatch):
    monkeypatch.setenv("PYTHONTZPATH", "")
    message = "{{ zoneddatetime.parse('2026-07-01T12:00:00Z').atZone('Europe/Oslo') }}"
    done = cli("run", write("flow.yaml", json.dumps({"steps": [{"log": "Say", "message": message}]})))
    assert "14:00:00+02:00" in done.stderr


def test_text_is_sorted_by_the_locales_rules(cli, write, tmp_path):
    write("in.csv", "name\nöl\nÅsa\nzebra\nOslo\napple\n")
    cli("batch", "in.csv", "--sort-by", "item.name", "--locale", "sv_SE", "--out", "out")
    names = (tmp_path / "out/batch-00001.csv").read_text("utf-8").split()
    assert names == ["name", "apple", "Oslo", "zebra", "Åsa", "öl"]


@on_windows
def test_a_reject_file_that_is_open_in_excel_stays_and_no_other_repeats_its_records(cli, write, tmp_path):
    write("in.csv", "id\n1\n2\n")
    with Server(400, 400, 200, 400) as server:
        options = ("--size", 1, "--continue-on-failure", "--rejects", "bad.csv")
        cli("batch", "in.csv", "--post", server.url, *options)
        with (tmp_path / "bad.csv").open("rb"):
            done = cli("retry", "last", "--json")
    assert (done.loop["accepted"], done.loop["rejected"]) == (1, 1)
    (kept,) = (each["message"] for each in done.json["warnings"] if each["code"] == "reject_file_kept")
    assert "is open in another program" in kept
    assert "record 1 of" in kept
    assert [path.name for path in tmp_path.glob("bad*")] == ["bad.csv"]


@on_windows
def test_a_new_runs_rejects_go_beside_a_file_that_is_open(cli, write, tmp_path):
    with Server(400) as server:
        cli("batch", write("a.csv", "id\n1\n"), "--post", server.url, "--rejects", "bad.csv")
        with (tmp_path / "bad.csv").open("rb"):
            done = cli("batch", write("b.csv", "id\n2\n"), "--post", server.url, "--rejects", "bad.csv")
    assert "bad.csv is open in another program" in done.stderr
    assert (tmp_path / "bad-2.csv").read_text("utf-8").splitlines()[1].startswith("2,")


@on_windows
def test_a_report_that_cannot_be_replaced_is_named_with_the_likely_cause(cli, write):
    cli("batch", write("in.csv", "id\n1\n"))
    with write("r.html", "").open("rb"):
        done = cli("report", "last", "--out", "r.html")
    assert "r.html: " in done.stderr
    assert "close it if another program has it open" in done.stderr


def is_open_to_others(path):
    if sys.platform != "win32":
        return bool(path.stat().st_mode & 0o077)
    security, rights, text = ctypes.WinDLL("advapi32"), ctypes.create_string_buffer(4096), ctypes.c_wchar_p()
    assert security.GetFileSecurityW(str(path), 4, rights, len(rights), ctypes.byref(ctypes.c_ulong()))
    assert security.ConvertSecurityDescriptorToStringSecurityDescriptorW(
        rights, 1, 4, ctypes.byref(text), None
    )
    return any(f";{everyone})" in text.value for everyone in ("WD", "BU", "AU"))


def test_files_that_hold_records_are_for_their_owner_only(cli, write, tmp_path, monkeypatch):
    monkeypatch.setenv("ORCHESTRATE_HOME", str(tmp_path / "new"))
    with Server(400) as server:
        cli("batch", write("in.csv", "id\n1\n"), "--post", server.url, "--rejects", "bad.csv")
    cli("report", "last", "--out", "r.html")
    assert [name for name in ("new", "bad.csv", "r.html") if is_open_to_others(tmp_path / name)] == []


def test_a_second_sandbox_does_not_share_a_port(cli):
    with socket.socket() as first:
        first.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        first.bind(("127.0.0.1", 0))
        first.listen()
        assert cli("sandbox", "--port", first.getsockname()[1]).returncode == 2


def test_a_jwt_without_its_extra_names_the_extra(monkeypatch, write):
    monkeypatch.setitem(sys.modules, "jwt", None)
    oauth = {"client_id": "app", "private_key": {"env": "KEY"}, "token_url": "http://127.0.0.1:1/token"}
    connections = {"api": {"url": "http://127.0.0.1:1", "oauth": oauth}}
    flow = {"connections": connections, "steps": [{"log": "Say", "message": "hello"}]}
    with pytest.raises(o.FlowError, match=r'pip install "orchestrate-bulk\[jwt\]"'):
        o.load(write("flow.yaml", json.dumps(flow)))
