"""Long runs against MinIO, over plain HTTP and over TLS. Each prints its seed, and STRESS_SEED repeats one."""

import json
import os
import random
from concurrent.futures import ThreadPoolExecutor

import pytest
import tensorflow as tf

from tests.plugins.aws.files import read, write
from tests.support.processes import run_python

gfile = tf.io.gfile
pytestmark = [pytest.mark.stress, pytest.mark.timeout(3600)]


@pytest.fixture
def seed(capsys):
    seed = int(os.environ.get("STRESS_SEED") or random.randrange(10**9))
    with capsys.disabled():
        print(f" STRESS_SEED={seed}")
    return seed


@pytest.fixture(params=["minio", "secure_minio"], ids=["http", "https"])
def server(request):
    return request.getfixturevalue(request.param)


def operate(top, chance, count):
    """Do random operations below `top`, check each against a dictionary, and return that."""
    files = {}

    def content():
        return chance.randbytes(chance.choices([0, 100, 20_000, 600_000, 9 << 20], [5, 50, 35, 9.5, 0.5])[0])

    for _ in range(count):
        name = f"d{chance.randrange(3)}/f{chance.randrange(6)}"
        folder, other = name[:2], chance.choice(sorted(files) or [None])
        inside = sorted(path for path in files if path.startswith(folder))
        verbs = ["write", "append", "read", "seek", "stat", "copy", "rename", "remove", "glob", "rmtree"]
        match chance.choices(verbs, [15, 10, 20, 10, 15, 6, 6, 5, 12, 1])[0] if other else "write":
            case "write":
                files[name] = content()
                write(f"{top}/{name}", files[name])
            case "append":
                write(f"{top}/{name}", more := content(), "ab")
                files[name] = files.get(name, b"") + more
            case "read":
                assert read(f"{top}/{other}") == files[other]
            case "seek":
                with gfile.GFile(f"{top}/{other}", "rb") as file:
                    file.seek(start := chance.randint(0, len(files[other])))
                    assert file.read(5000) == files[other][start : start + 5000]
            case "stat" if name in files:
                assert gfile.stat(f"{top}/{name}").length == len(files[name])
            case "stat":
                assert not gfile.exists(f"{top}/{name}")
            case "copy":
                gfile.copy(f"{top}/{other}", f"{top}/{name}", overwrite=True)
                files[name] = files[other]
            case "rename":
                gfile.rename(f"{top}/{other}", f"{top}/{name}", overwrite=True)
                files[name] = files.pop(other)
            case "remove":
                gfile.remove(f"{top}/{other}")
                del files[other]
            case "rmtree" if inside:
                gfile.rmtree(f"{top}/{folder}")
                files = {path: data for path, data in files.items() if path not in inside}
            case _:
                assert gfile.glob(f"{top}/{folder}/*") == [f"{top}/{path}" for path in inside]
    return files


def test_10000_operations_with_faults_give_no_wrong_byte(faulty_bucket, seed):
    faulty_bucket.register(timeout=20)
    faulty_bucket.proxy.inject_mixed(0.1, seed, stalls=0.01)
    with ThreadPoolExecutor(8) as pool:
        models = list(pool.map(lambda n: operate(faulty_bucket / str(n), random.Random(seed + n), 1250), range(8)))
    expected = {f"{n}/{name}": data for n, files in enumerate(models) for name, data in files.items()}
    assert faulty_bucket.contents() == expected
    print(f"{faulty_bucket.proxy.injected} of {len(faulty_bucket.proxy.requests)} requests failed")


KILLER = """
import json, os, random, signal, sys, time
import tensorflow as tf
import tffs.auto
import tffs.plugins.s3

directory, chance = sys.argv[1], random.Random(sys.argv[2])

def job(tell):
    step, weights = tf.Variable(0), tf.Variable(tf.zeros(5 << 20, tf.int32))
    checkpoint = tf.train.Checkpoint(step=step, weights=weights)
    manager = tf.train.CheckpointManager(checkpoint, directory, max_to_keep=1)
    if latest := tffs.latest_checkpoint(directory):
        checkpoint.restore(latest).assert_consumed()
        assert tf.reduce_all(weights == tf.range(5 << 20) + step)
    while True:
        weights.assign(tf.range(5 << 20) + step.assign_add(1))
        print(int(step), time.monotonic(), file=tell, flush=True)
        manager.save()

def start():
    reading, writing = os.pipe()
    if not (pid := os.fork()):
        try:
            job(os.fdopen(writing, "w"))
        except BaseException:
            sys.excepthook(*sys.exc_info())
        os._exit(1)
    os.close(writing)
    return pid, os.fdopen(reading)

begun, outcomes = 0, []
for round in range(51):
    pid, lines = start()
    try:
        # A whole save comes first, to show how long the next one takes.
        first, second = lines.readline().split(), lines.readline().split()
        time.sleep(chance.uniform(0, float(second[1]) - float(first[1])))
    finally:
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)
    if round:
        outcomes.append(begun - (int(first[0]) - 1))
    begun = int([second[0], *lines.read().split()[::2]][-1])
print(json.dumps(outcomes))
"""


def test_the_latest_checkpoint_restores_after_each_of_50_kills(server, seed):
    result = run_python(KILLER, f"s3://{server.new_bucket()}/run", seed, env=server.env, timeout=3000)
    saves_lost = json.loads(result.stdout)
    print(f"the save that was killed had taken effect in {saves_lost.count(0)} of {len(saves_lost)} runs")
    assert len(saves_lost) == 50
    assert set(saves_lost) <= {0, 1}


HUGE = """
import hashlib, json, random, re, sys
import tensorflow as tf
import tffs.auto

def memory(field):
    return int(re.search(rf"{field}:\\s+(\\d+)", open("/proc/self/status").read())[1]) >> 10

top, block = sys.argv[1], random.Random(sys.argv[2]).randbytes((4 << 20) - 4)
written, seen, before = hashlib.sha256(), hashlib.sha256(), memory("VmRSS")
with tf.io.gfile.GFile(f"{top}/a", "wb") as file:
    for index in range(1536):
        file.write(piece := index.to_bytes(4, "big") + block)
        written.update(piece)
tf.io.gfile.rename(f"{top}/a", f"{top}/b")
with tf.io.gfile.GFile(f"{top}/b", "rb") as file:
    while piece := file.read(4 << 20):
        seen.update(piece)
print(json.dumps([written.hexdigest(), seen.hexdigest(), memory("VmHWM") - before]))
"""


def test_a_6_gib_object_is_written_renamed_and_read_in_bounded_memory(server, seed):
    bucket = server.new_bucket()
    written, seen, added = json.loads(run_python(HUGE, f"s3://{bucket}", seed, env=server.env, timeout=3000).stdout)
    print(f"peak memory rose by {added} MiB")
    objects = server.client.list_objects_v2(Bucket=bucket)["Contents"]
    assert [(entry["Key"], entry["Size"]) for entry in objects] == [("b", 6 << 30)]
    assert seen == written
    assert added < 512
    server.client.delete_object(Bucket=bucket, Key="b")
