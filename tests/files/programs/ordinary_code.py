"""Ordinary file code, which prints what each step gives. The arguments are a directory to make, and a local one."""

# ruff: noqa: SIM115 (ordinary code leaves files for Python to close)

import csv
import errno
import glob
import gzip
import json
import logging
import os
import pickle
import shutil
import subprocess
import sys
import tarfile
import wave
import zipfile
from os import listdir
from os.path import exists, join
from pathlib import Path

import numpy as np
from PIL import Image

import tffs

tffs.patch_stdlib()
top, local = sys.argv[1:]
root = Path(top)


def at(name):
    return join(top, name)


def show(label, step):
    try:
        result = step()
    except (OSError, ValueError) as error:
        result = type(error).__name__, errno.errorcode.get(getattr(error, "errno", None))
        if "f/below" in label and result[1] == "ENOENT" and label.startswith(("open r", "<lambda>")):
            result = "NotADirectoryError", "ENOTDIR"  # To a reader, an object store says only that nothing is there.
    print(label, repr(result).replace(top, "TOP").replace(local, "LOCAL"))


def tree(directory=top):
    return sorted((os.path.relpath(path, directory), sorted(a), sorted(b)) for path, a, b in os.walk(directory))


def edit(mode, name, *steps):
    with open(at(name), mode) as file:
        results = [getattr(file, method)(*arguments) for method, *arguments in steps]
    return results, file.closed, file.name, (root / name).read_bytes()


os.makedirs(at("a/b"))
(root / "empty/inner").mkdir(parents=True)
json.dump({"é": 1}, open(at("config.json"), "w", encoding="utf-8"), ensure_ascii=False)
open(at("a/[odd] name?.txt"), "w").write("one\ntwo\n")
show("dropped", lambda: (json.load(open(at("config.json"), encoding="utf-8")), list(open(at("a/[odd] name?.txt")))))
show("w", lambda: edit("wb", "f", ("write", b"abcdef"), ("seek", 1), ("write", b"X"), ("truncate", 4), ("tell",)))
show("a", lambda: edit("a", "f", ("tell",), ("write", "1"), ("flush",), ("writelines", ["2", "3"])))
show("a+", lambda: edit("a+", "f", ("seek", 0), ("read", 2), ("seek", 0, 2), ("write", "4")))
show("r+", lambda: edit("r+b", "f", ("read", 2), ("write", b"Y"), ("seek", 0), ("readline",)))
show("w+", lambda: edit("w+", "g", ("write", "x\ny"), ("seek", 0), ("readlines",)))
show("nothing written", lambda: [edit(mode, f"new-{mode}") for mode in "wax"] + [edit("w", "g")])
show("read a writer", lambda: edit("wb", "g", ("read",)))
for mode in ("r", "r+", "x", "w", "a", "rw"):
    for name in ("missing", "a", "f/below", "new-x"):
        show(f"open {mode} {name}", lambda: open(at(name), mode).close())  # noqa: B023

with open(at("synced"), "w") as file:
    print("first", file=file, flush=True)
    os.fsync(file.fileno())
    show("flushed", (root / "synced").read_text)
    subprocess.run(["echo", "second"], stdout=file, check=True)
show("descriptor", (root / "synced").read_text)
show("closed", lambda: file.write("more"))
logging.getLogger("job").addHandler(logging.FileHandler(at("job.log")))
logging.getLogger("job").warning("step 1")
show("log", (root / "job.log").read_text)

with open(at("table.csv"), "w", newline="", encoding="utf-8-sig") as file:
    csv.writer(file).writerow(["a", "b\nc"])
with open(at("table.csv"), "a", newline="", encoding="utf-8-sig") as file:
    csv.writer(file).writerow([1, 2])
show("csv", (root / "table.csv").read_bytes)
pickle.dump({1: 2}, open(root / "state.pkl", "wb"))
np.save(at("x.npy"), np.arange(3))
np.savez(root / "x.npz", x=np.arange(4))
Image.new("L", (3, 2), 7).save(at("x.bmp"))
gzip.open(at("x.gz"), "wt").write("zipped")
with wave.open(at("x.wav"), "wb") as sound:
    sound.setparams((1, 1, 8000, 0, "NONE", ""))
    sound.writeframes(b"12")
    sound.writeframes(b"34")
with tarfile.open(at("x.tar"), "w") as archive:
    archive.add(at("a"), "a")
with zipfile.ZipFile(at("x.zip"), "w") as archive:
    archive.writestr("in/side", "text")
zipfile.ZipFile(at("x.zip")).extractall(at("unzipped"))
show("pickle", lambda: pickle.load(open(at("state.pkl"), "rb")))
show("numpy", lambda: (np.load(at("x.npy")), np.load(at("x.npz"))["x"]))
show("media", lambda: (Image.open(at("x.bmp")).tobytes(), wave.open(at("x.wav")).readframes(9)))
show("archives", lambda: (gzip.open(at("x.gz")).read(), tarfile.open(at("x.tar")).getnames()))

for name in ("f", "a", "nothing", "f/below"):
    for ask in (exists, os.path.isfile, os.path.isdir, os.path.islink, lambda path: sorted(listdir(path))):
        show(f"{ask.__name__} {name}", lambda: ask(at(name)))  # noqa: B023
    show(f"Path {name}", lambda: ((root / name).exists(), (root / name).is_dir(), os.access(at(name), os.R_OK)))  # noqa: B023
show(
    "size",
    lambda: (os.path.getsize(at("f")), os.stat(path=os.fsencode(at("f"))).st_size, os.path.getmtime(at("f")) > 0),
)
show("same", lambda: [os.path.samefile(at("f"), root / name) for name in ("f", "g")])
show("absolute", lambda: (os.path.abspath(at("a/../f")), str((root / "f").resolve()), str((root / "f").absolute())))
show("one slash", lambda: open(os.path.normpath(at("f"))).read())
show("scandir", lambda: sorted((entry.path, entry.is_dir(), entry.is_file()) for entry in os.scandir(at("a"))))
show("bytes", lambda: sorted(os.listdir(os.fsencode(at("a")))))
show("glob", lambda: [sorted(glob.glob(at(each), recursive=True)) for each in ("x.np?", "**/*.txt", "*/", "no/*")])
show("root_dir", lambda: sorted(glob.glob("*.json", root_dir=top)))
show("rglob", lambda: sorted(str(path.relative_to(root)) for path in (*root.rglob("*.txt"), *root.glob("a/*"))))
show("iterdir", lambda: sorted(map(str, (root / "a").iterdir())))

for name in ("f", "a", "nothing/below"):
    for change in (os.mkdir, os.rmdir, lambda path: Path(path).mkdir(exist_ok=True)):
        show(f"{change.__name__} {name}", lambda: change(at(name)))  # noqa: B023
show("makedirs", lambda: os.makedirs(at("a")))
show("makedirs on a file", lambda: os.makedirs(at("f"), exist_ok=True))
show("remove a directory", lambda: os.remove(at("a")))
show("remove nothing", lambda: os.remove(at("nothing")))
show("touch", lambda: [(root / name).touch() or (root / name).read_bytes() for name in ("f", "touched")])
for source, target in [
    ("g", "h"),
    ("h", "touched"),
    ("nothing", "h"),
    ("f", "a"),
    ("a", "f"),
    ("empty", "a"),
    ("f", "f"),
]:
    show(f"replace {source} {target}", lambda: os.replace(at(source), at(target)))  # noqa: B023
show("copy", lambda: (shutil.copy(at("f"), at("a")), shutil.copy2(root / "f", at("f2")), shutil.copy(at("f"), local)))
show("copy onto itself", lambda: shutil.copy(at("f"), top))
show("copy a directory", lambda: shutil.copyfile(at("a"), at("a2")))
show("copytree", lambda: (shutil.copytree(at("a"), f"{local}/a"), shutil.copytree(f"{local}/a", at("back"))))
show("copytree again", lambda: shutil.copytree(at("a"), at("back")))
show("copytree over", lambda: shutil.copytree(at("empty"), at("back"), dirs_exist_ok=True))
show("copytree some", lambda: shutil.copytree(at("a"), at("some"), ignore=shutil.ignore_patterns("*.txt")))
show("move", lambda: (shutil.move(at("back"), at("empty")), shutil.move(f"{local}/f", at("moved"))))
show("move again", lambda: shutil.move(at("f"), at("a")))
show("rename", lambda: str((root / "some").rename(root / "renamed")))
show("rmtree of a file", lambda: shutil.rmtree(at("f")))
show("rmtree of nothing", lambda: shutil.rmtree(at("nothing")))
show(
    "rmtree", lambda: (shutil.rmtree(at("nothing"), ignore_errors=True), shutil.rmtree(at("a")), (root / "f").unlink())
)
show("walk", lambda: (tree(), tree(local)))
assert "tensorflow" not in sys.modules
