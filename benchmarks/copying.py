"""`tffs cp` or rclone, timed as whole commands. The arguments are the tool and the rows."""

import filecmp
import json
import os
import subprocess
import sys
import tempfile
import time
import uuid
from pathlib import Path

from tests.support.processes import program


def command_and_scheme(tool: str) -> tuple[list[str], str]:
    if tool == "tffs":
        return [sys.executable, "-m", "tffs", "cp", "-r"], "s3://"
    remote = {"TYPE": "s3", "PROVIDER": "Minio", "ENV_AUTH": "true", "NO_CHECK_BUCKET": "true"}
    remote["ENDPOINT"] = os.environ["AWS_ENDPOINT_URL"]
    os.environ.update({f"RCLONE_CONFIG_S3_{name}": value for name, value in remote.items()})
    trust = ["--ca-cert", os.environ.pop("AWS_CA_BUNDLE")]  # rclone refuses the variable.
    return [program("rclone"), "copy", "--transfers", "16", *trust], "s3:"


def fill(folder: Path, data: str) -> list[str]:
    sizes = {f"{index % 50}/{index}.jpg": 35_000 for index in range(1000)} if data == "tree" else {"model": 256 << 20}
    for name, size in sizes.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(os.urandom(size))
    return list(sizes)


def main(tool: str, *rows: str) -> None:
    command, scheme = command_and_scheme(tool)
    for data in dict.fromkeys(row.split("_")[1] for row in rows):
        with tempfile.TemporaryDirectory() as folder:
            here, back, key = Path(folder, "here"), Path(folder, "back"), f"bench/copies/{uuid.uuid4().hex}"
            names = fill(here, data)
            for direction, places in (("up", (here, scheme + key)), ("down", (scheme + key, back))):
                os.sync()  # Neither tool should pay for writing out what came before it.
                began = time.perf_counter()
                subprocess.run([*command, *places], check=True, stdout=sys.stderr)
                if (row := f"copy_{data}_{direction}") in rows:
                    print(json.dumps({"workload": row, "seconds": time.perf_counter() - began}), flush=True)
            assert filecmp.cmpfiles(here, back, names, shallow=False)[0] == names


main(*sys.argv[1:])
