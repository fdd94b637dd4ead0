"""Running a program many times, each with a seed and a folder of its own on the backend under test."""

import dataclasses
import json
import os
import random
import re
import uuid
from pathlib import Path

import pytest

SEED = int(os.environ.get("STRESS_SEED") or random.SystemRandom().randrange(10**9))

_NOTICES = re.compile(
    r"^(I0000 |WARNING: All log messages before).*\n"
    r"|^.*failed call to cuInit.*\n(=== Source Location Trace.*\n(.*\.cc:\d+\n)+\n*)?",
    re.MULTILINE,
)

PROGRAMS = Path(__file__).with_name("programs")


def repeated(stress, quick=1):
    """The argument `seeds`: a few fixed seeds in every test run, and many fresh ones for `make stress`."""
    fresh = range(SEED, SEED + stress)
    return pytest.mark.parametrize(
        "seeds",
        [
            pytest.param(range(quick), marks=pytest.mark.every_version, id="quick"),
            pytest.param(fresh, marks=[pytest.mark.stress, pytest.mark.timeout(3600)], id=f"{stress}x"),
        ],
    )


@dataclasses.dataclass
class Run:
    backend: "Backend"
    seed: int
    folder: Path
    name: str
    code: object = None

    @property
    def stderr(self):
        """Without the notices that some releases of TensorFlow print whatever the log level."""
        return _NOTICES.sub("", (self.folder / "stderr").read_text())

    @property
    def facts(self):
        """All that the program passed to `tell` and `finish`."""
        lines = (self.folder / "stdout").read_text().splitlines()
        return {key: value for line in lines if line.startswith("{") for key, value in json.loads(line).items()}

    def read(self, name):
        """A file below the program's ROOT, fetched without tffs, or None."""
        return self.backend.read(f"{self.name}/{name}")

    def expect(self, code=0, quiet=True):
        assert self.code == code and not (quiet and self.stderr), str(self)
        return self.facts

    def __repr__(self):
        return f"seed {self.seed} on {self.backend.scheme}: exit {self.code}, {self.facts}\n{self.stderr[-8000:]}"


@dataclasses.dataclass
class Backend:
    scheme: str
    root: str
    env: dict
    read: object
    nursery: object
    scratch: Path

    def run_each(self, program, seeds, *, arguments=(), without=None, deadline=120, width=2):
        """Run programs/PROGRAM.py once for each seed. `without` names a workaround to turn off."""
        argv = [str(PROGRAMS / f"{program}.py"), *map(str, arguments)]
        runs, jobs = [], []
        for seed in seeds:
            name = uuid.uuid4().hex[:12]
            run = Run(self, seed, self.scratch / name, name)
            (run.folder / "native").mkdir(parents=True)
            if self.scheme != "s3":
                Path(self.root.removeprefix("local://"), name).mkdir()
            env = self.env | {"JOB_SCHEME": self.scheme, "JOB_ROOT": f"{self.root}/{name}"}
            env |= {"JOB_NATIVE": f"{run.folder}/native", "JOB_SEED": str(seed)}
            jobs.append({"argv": argv, "folder": str(run.folder), "env": env, "without": without, "deadline": deadline})
            runs.append(run)
        print(json.dumps({"jobs": jobs, "width": width}), file=self.nursery.stdin, flush=True)
        for run, code in zip(runs, json.loads(self.nursery.stdout.readline()), strict=True):
            run.code = code
        return runs

    def run(self, program, **keywords):
        return self.run_each(program, [0], **keywords)[0]
