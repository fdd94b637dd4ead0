"""A move deletes only what it has copied, and a plan that would undo itself is refused."""

import os

import pytest

import tffs
from tests.files.places import files_in, folder_with, held, once
from tests.support.stores import Objects, failing
from tffs.cli import main

pytestmark = pytest.mark.every_version


@pytest.mark.parametrize(
    ("pattern", "target", "moved"),
    [
        ("d/*", "d/old/", ["d/old/a.csv", "d/old/run1/m", "d/old/run2/m"]),
        ("d/run*", "d/runs/", ["d/a.csv", "d/runs/run1/m", "d/runs/run2/m"]),
        ("d/**/*.csv", "d/archive/", ["d/archive/a.csv", "d/run1/m", "d/run2/m"]),
    ],
)
def test_a_pattern_moves_into_a_new_folder_that_it_would_match(fs, pattern, target, moved):
    fs.pipe({"d/a.csv": b"1", "d/run1/m": b"2", "d/run2/m": b"3"})
    fs.mv(pattern, target, recursive=True)
    assert held(fs) == dict(zip(moved, [b"1", b"2", b"3"], strict=True))


@pytest.mark.parametrize("method", ["mv", "copy"])
@pytest.mark.parametrize(
    ("sources", "targets", "words"),
    [
        (["a/m", "b/m"], "out/", "same target"),
        (["a/m", "b/m"], ["c"], "one target"),
        (["a/m", "b/m"], ["b/m", "c"], "among the paths"),
        (["a", "b"], ["c", "c"], "same target"),
        (["a/m", "b/m"], ["c", "c/d"], "must be a directory"),
    ],
)
def test_a_plan_that_would_undo_itself_changes_nothing(fs, method, sources, targets, words):
    fs.pipe(files := {"a/m": b"1", "b/m": b"2"})
    with pytest.raises((OSError, ValueError), match=words):
        getattr(fs, method)(sources, targets, recursive=True)
    assert held(fs) == files


def test_a_list_of_directories_moves_with_its_files(fs):
    fs.pipe({"a/m": b"1", "b/m": b"2"})
    fs.mv(["a", "b"], ["c", "d"], recursive=True)
    assert held(fs) == {"c/m": b"1", "d/m": b"2"}
    assert fs.ls("", detail=False) == ["c", "d"]


def test_a_file_that_arrives_during_a_move_stays(fs, store):
    fs.pipe({"in/1.log": b"1", "in/2.log": b"2"})
    once(store, ("put", "rename"), ".log", lambda: fs.pipe_file("in/late.log", b"3"))
    fs.mv("in/*.log", "done/")
    assert held(fs) == {"done/1.log": b"1", "done/2.log": b"2", "in/late.log": b"3"}


def test_a_source_that_changes_after_its_copy_stays(fs, store, bind, capsys):
    bind("other", other := Objects())
    fs.pipe_file("in/a", b"old")
    once(other, ["put"], "out/a", lambda: fs.pipe_file("in/a", b"new"))
    assert main(["mv", "lake://in", "other://out"]) == 1
    assert "in/a: it changed after it was copied" in capsys.readouterr().err
    assert (held(fs), other.objects) == ({"in/a": b"new"}, {"out/a": b"old"})


def test_what_cannot_be_copied_stays_and_the_rest_moves(fs, store, tmp_path, capsys):
    fs.pipe({"d/secret": b"1", "d/e/b": b"2"})
    store.fault = failing(PermissionError, "read" if isinstance(store, Objects) else "open_reader", "secret")
    assert main(["mv", "lake://d", str(tmp_path / "d")]) == 1
    assert "lake://d/secret" in capsys.readouterr().err
    store.fault = None
    assert (held(fs), files_in(tmp_path)) == ({"d/secret": b"1"}, {"d/e/b": b"2"})
    assert main(["mv", "lake://d/.", str(tmp_path / "d")]) == 0
    assert (held(fs), files_in(tmp_path)) == ({}, {"d/e/b": b"2", "d/secret": b"1"})


def test_keys_outside_the_tree_are_named_and_kept(objects):
    objects.objects.update({"d/a": b"1", "d/a/b": b"2", "d/x//y": b"3", "d/z": b"4"})
    with pytest.raises(OSError, match=r"(?s)(?=.*d/a/b)(?=.*d/x//y)"):
        tffs.filesystem("lake").mv("d", "e", recursive=True)
    assert {key: data for key, data in objects.objects.items() if data} == {
        "d/a/b": b"2",
        "d/x//y": b"3",
        "e/a": b"1",
        "e/z": b"4",
    }


def test_a_move_removes_a_link_and_not_what_it_leads_to(fs, tmp_path):
    outside = folder_with(tmp_path / "outside", {"a": b"1"})
    (source := folder_with(tmp_path / "d", {"b": b"2"})).joinpath("link").symlink_to(outside)
    (source / "c").symlink_to("b")
    assert main(["mv", str(source), "lake://d"]) == 0
    assert held(fs) == {"d/b": b"2", "d/c": b"2", "d/link/a": b"1"}
    assert (source.exists(), files_in(outside)) == (False, {"a": b"1"})


def test_one_file_under_two_schemes_is_not_moved_onto_itself(bind, minio, tmp_path):
    bind("s3", "s3", endpoint_url=minio.url)
    bind("lake", "s3", endpoint_url=minio.url, root=(bucket := minio.new_bucket()))
    bind("disk", "local", root=folder_with(tmp_path, {"a": b"1"}))
    tffs.filesystem("lake").pipe_file("a", b"1")
    assert main(["mv", f"s3://{bucket}/a", "lake://a"]) == main(["mv", str(tmp_path / "a"), "disk://a"]) == 0
    assert held(tffs.filesystem("lake")) == files_in(tmp_path) == {"a": b"1"}


def test_a_tree_does_not_land_on_one_that_has_entries(fs, capsys):
    fs.pipe(files := {"d/a": b"1", "e/d/a": b"2"})
    assert main(["mv", "lake://d", "lake://e"]) == 1
    assert "not empty" in capsys.readouterr().err
    assert held(fs) == files


def test_a_read_only_source_is_refused_before_it_is_copied(bind, tmp_path, capsys):
    bind("lake", "local", root=folder_with(tmp_path / "lake", {"a": b"1"}), read_only=True)
    assert main(["mv", "lake://a", str(tmp_path / "b")]) == 1
    assert "read_only" in capsys.readouterr().err
    assert files_in(tmp_path) == {"lake/a": b"1"}


def test_rm_takes_names_literally_and_goes_on_after_a_failure(fs, capsys):
    fs.pipe({"d/*": b"1", "d/a": b"2", "e/b": b"3", "ee": b"4"})
    assert main(["rm", "lake://absent", "lake://e", "lake://d/*"]) == 1
    assert [line.split(": ")[1] for line in capsys.readouterr().err.splitlines()] == ["lake://absent", "lake://e"]
    assert main(["rm", "-r", "lake://e"]) == 0
    assert held(fs) == {"d/a": b"2", "ee": b"4"}


@pytest.mark.parametrize("name", ["", ".", "d/..", "./"])
def test_rm_never_takes_an_empty_name_or_a_dot_for_the_working_directory(tmp_path, monkeypatch, name):
    monkeypatch.chdir(folder_with(tmp_path, {"d/a": b"1"}))
    assert main(["rm", "-r", name]) == 1
    assert files_in(tmp_path) == {"d/a": b"1"}


def test_a_file_that_two_endpoints_lead_to_survives_a_move_between_them(bind, minio):
    bind("lake", "s3", endpoint_url=minio.url, root=(bucket := minio.new_bucket()))
    bind("alias", "s3", endpoint_url=minio.url.replace("127.0.0.1", "localhost"), root=bucket)
    tffs.filesystem("alias").ls("")
    tffs.filesystem("lake").pipe_file("a", b"1")
    assert main(["mv", "lake://a", "alias://a"]) == 1
    assert held(tffs.filesystem("lake")) == {"a": b"1"}


@pytest.mark.parametrize("method", ["rm", "mv"])
def test_two_stars_remove_nothing_through_a_link(tmp_path, method):
    folder_with(tmp_path, {"run/a.ckpt": b"1", "base/b.ckpt": b"2"}).joinpath("run/base").symlink_to("../base")
    with pytest.raises(OSError, match="behind a symbolic link"):
        getattr(tffs.filesystem("local"), method)(f"{tmp_path}/run/**/*.ckpt", *[f"{tmp_path}/old/"] * (method == "mv"))
    assert [(tmp_path / name).exists() for name in ("run/a.ckpt", "base/b.ckpt")] == [False, True]


def test_a_link_to_another_folder_of_the_same_move_keeps_its_content(tmp_path):
    folder_with(tmp_path, {"a/v1/m": b"1"}).joinpath("a/latest").symlink_to("v1")
    assert main(["mv", f"{tmp_path}/a/.", f"{tmp_path}/b"]) == 0
    assert files_in(tmp_path) == {"b/v1/m": b"1", "b/latest/m": b"1"}


def test_hard_links_to_one_file_all_move(fs, tmp_path):
    for number in range(40):
        os.link(folder_with(tmp_path, {"d/0": b"1"}) / "d/0", tmp_path / f"d/{number + 1}")
    assert main(["mv", str(tmp_path / "d"), "lake://d"]) == 0
    assert (len(held(fs)), files_in(tmp_path)) == (41, {})


def test_names_at_the_root_and_names_like_patterns_land_where_they_should(fs, tmp_path):
    fs.pipe({"a.txt": b"1", "d[1]/x": b"2", "d1/x": b"3"})
    fs.mv("*.txt", "done/")
    fs.mv("d[1]/", "new", recursive=True)
    fs.get("d1", str(tmp_path), recursive=True)
    assert (held(fs), files_in(tmp_path)) == ({"done/a.txt": b"1", "new/x": b"2", "d1/x": b"3"}, {"d1/x": b"3"})
    with pytest.raises(IsADirectoryError):
        fs.mv(["d1"], ["e"])
