"""Folders, archives, copies, limits and plug-ins."""

import gzip
import io
import json
import shutil
import tarfile
import tempfile

import pytest

from tests.formats.samples import (
    FILES,
    TABLE,
    codes,
    harbor_job,
    harbor_trial,
    said,
    tau_results,
    write,
    zipped,
)
from trialbook.api.load import load, load_trials
from trialbook.formats.options import Limits
from trialbook.records.errors import TrialbookError
from trialbook.reporting.translation import translate, using_language


def tarred(contents):
    with tarfile.open(fileobj=(out := io.BytesIO()), mode="w") as archive:
        for name, text in contents.items():
            member = tarfile.TarInfo(name)
            member.size = len(text.encode())
            archive.addfile(member, io.BytesIO(text.encode()))
    return out.getvalue()


@pytest.mark.parametrize("packing", ["zip", "gztar"])
def test_an_archive_reads_like_its_folder(tmp_path, packing):
    job = harbor_job(tmp_path / "job", [harbor_trial("a", 1.0), harbor_trial("b", 0.0)])
    archive = shutil.make_archive(tmp_path / "packed", packing, job)
    assert load_trials(archive) == load_trials(job)


@pytest.mark.parametrize("pack", [zipped, tarred])
def test_an_archive_writes_nothing_under_its_own_names(tmp_path, monkeypatch, pack):
    scratch = tmp_path / "deep" / "scratch"
    scratch.mkdir(parents=True)
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    contents = {"../../up.csv": "task,passed\na,1\n", f"{tmp_path}/rooted.csv": "task,passed\nb,1\n"}
    archive = write(tmp_path / "in.gz", gzip.compress(pack(contents)))
    assert load(archive).frame.height == 2
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == [archive]


def test_a_file_is_known_as_a_copy_after_its_archive_is_closed(tmp_path):
    write(tmp_path / "a.zip", zipped({"t.csv": TABLE}))
    write(tmp_path / "b.tar.gz", gzip.compress(tarred({"t.csv": TABLE})))
    table = load(tmp_path)
    assert (table.frame.height, codes(table)) == (3, ["duplicate-file"])


def test_a_tar_that_ends_between_members_is_damaged(tmp_path):
    whole = tarred({"a.csv": TABLE, "b.csv": TABLE})
    with pytest.raises(TrialbookError, match="ends early"):
        load(write(tmp_path / "in.tar", whole[:1024]))


def test_a_damaged_file_stops_the_reading_unless_skipped(tmp_path):
    write(tmp_path / "good.csv", TABLE)
    write(tmp_path / "README.md", "# Results\n")
    write(tmp_path / "tasks.csv", "id,prompt\na,Hello\n")
    write(tmp_path / "tasks.jsonl", [{"id": "a", "prompt": "Hello", "criteria": [{"contains": "Hi"}]}])
    write(tmp_path / "bad.json", json.dumps(tau_results())[:-30])
    with pytest.raises(TrialbookError, match=r"bad\.json, line 1: the JSON is cut off.*--skip-bad"):
        load(tmp_path)
    table = load(tmp_path, skip_bad=True)
    assert (table.frame.height, codes(table)) == (3, ["skipped-file", "passed-over"])
    assert "bad.json" in said(table)


@pytest.mark.parametrize("content", [b"\x00\x01\x02", b"Dear reader", b'{"hello": 1}', b"<html></html>"])
def test_an_unknown_format_lists_the_known_ones(tmp_path, content):
    with pytest.raises(TrialbookError, match=r"Known formats: book, inspect, .*junit, table"):
        load(write(tmp_path / "thing", content))


def test_a_copy_counts_once_under_any_name_or_packing(tmp_path):
    one = write(tmp_path / "m-retail.json", tau_results())
    write(tmp_path / "m-retail (copy).json.gz", gzip.compress(one.read_bytes()))
    table = load(tmp_path, one)
    assert table.frame["system"].to_list() == ["m", "m"]
    assert codes(table) == ["duplicate-file"] * 2


def test_tables_that_name_a_system_are_pooled_unless_its_model_differs(tmp_path):
    a = write(tmp_path / "a.csv", "system,model,task,trial,passed\nours,m1,t,1,1\n")
    b = write(tmp_path / "b.csv", "system,task,trial,passed\nours,t,1,0\n")
    c = write(tmp_path / "c.csv", "system,model,task,trial,passed\nours,m2,t,1,0\n")
    assert load(a, b).frame.select("system", "trial", "passed").rows() == [
        ("ours", 1, True),
        ("ours", 2, False),
    ]
    assert codes(load(a, b)) == ["pooled"]
    assert load(a, b, apart=True).frame["system"].to_list() == ["ours@a", "ours@b"]
    assert load(a, c).frame["system"].to_list() == ["ours@a", "ours@c"]


def test_files_that_name_no_system_are_told_apart_by_their_folders(tmp_path):
    write(tmp_path / "old" / "results.csv", "task,passed\na,0\n")
    write(tmp_path / "new" / "results.csv", "task,passed\na,1\n")
    assert load(tmp_path).frame["system"].to_list() == ["new/results", "old/results"]


@pytest.mark.parametrize(
    ("content", "limits", "flag"),
    [
        (gzip.compress(b'{"a": "' + b"x" * 5000 + b'"}'), Limits(json_size=1000), "--max-json-size"),
        (b'{"a":' + b"[" * 200 + b"]" * 200 + b"}", Limits(), "--max-json-depth"),
        (b'{"a":' + b"[" * 100_000, Limits(), "--max-json-depth"),
        (zipped({"a.csv": "x" * 5000}), Limits(archive_size=1000), "--max-archive-size"),
        (gzip.compress(tarred({"a.csv": TABLE})), Limits(archive_size=1000), "--max-archive-size"),
        (tarred({"a.csv": TABLE, "b.csv": TABLE}), Limits(archive_members=1), "--max-archive-members"),
        (
            zipped({n: zipped({"a.log": "x" * 600}) for n in "ab"}),
            Limits(archive_size=1000),
            "--max-archive-size",
        ),
    ],
    ids=range(7),
)
def test_a_limit_refuses_and_names_its_flag(tmp_path, content, limits, flag):
    with pytest.raises(TrialbookError, match=f"over the limit.*{flag}"):
        load(write(tmp_path / "big", content), limits=limits)


def test_every_notice_stays_translatable_through_the_merge(tmp_path):
    for name, content in FILES.items():
        write(tmp_path / name, content)
    write(tmp_path / "ids.csv", "task_id,id,success\nGröße,1,1\n".encode("cp1252"))
    write(tmp_path / "wide-\udcff.csv", "task,run 1,run 2\na,pass,\nTotal,,1\n")
    notices = load(tmp_path).notices
    assert {"encoding", "columns-taken", "wide-layout", "totals-row"} <= {notice.code for notice in notices}
    with using_language("de"):
        german = [translate(notice.message) for notice in notices]
    assert not set(german) & {notice.message for notice in notices}
    assert "wide-\\udcff.csv, Zeile 3" in " ".join(german)
    assert "Auch 'id' kommt für task in Frage." in " ".join(german)
