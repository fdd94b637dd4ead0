"""The examples for more than one machine, with each role in a process of its own."""

import contextlib
import json
import re
import sys

from tests.deploy.commands import PROGRAMS, Background, call
from tests.support.fault_proxy import FaultProxy
from tests.support.processes import CHECKOUT, free_port


def test_dispatcher_and_two_workers_deliver_each_record_exactly_once(minio):
    example, data = [sys.executable, CHECKOUT / "examples/data_service.py"], f"s3://{minio.new_bucket()}/data"
    call(sys.executable, PROGRAMS / "write_shards.py", data, env=minio.env)
    port = free_port()
    with contextlib.ExitStack() as stack:
        proxies = [stack.enter_context(FaultProxy(minio.port)) for _ in range(2)]
        stack.enter_context(Background(*example, "dispatcher", port, env=minio.env))
        workers = [
            stack.enter_context(
                Background(*example, "worker", f"localhost:{port}", f"localhost:{free_port()}", env=proxy.env)
            )
            for proxy in proxies
        ]
        for worker in workers:
            worker.until_it_says("Ready")
        records = call(*example, "read", f"localhost:{port}", f"{data}/*.tfrecord", env=minio.env).stdout.split()
    assert sorted(records) == sorted(f"b'{shard}-{number}'" for shard in range(40) for number in range(50))
    first, second = ({request.path for request in proxy.seen("GetObject")} for proxy in proxies)
    assert first
    assert second
    assert not first & second


@contextlib.contextmanager
def training(directory, steps, env):
    cluster = {"worker": [f"localhost:{free_port()}" for _ in range(2)]}
    command = [sys.executable, CHECKOUT / "examples/multi_worker.py", directory, steps]
    configs = [json.dumps({"cluster": cluster, "task": {"type": "worker", "index": index}}) for index in range(2)]
    with contextlib.ExitStack() as stack:
        yield [stack.enter_context(Background(*command, env=env | {"TF_CONFIG": config})) for config in configs]


def test_two_training_workers_resume_from_s3_after_a_kill(minio, tmp_path):
    directory, env = f"s3://{minio.new_bucket()}/checkpoints", minio.env | {"TMPDIR": str(tmp_path)}
    with training(directory, 10**9, env) as (chief, _):
        chief.until_it_says("Saved step 50 ")
        chief.process.kill()
        chief.process.wait()
        last_saved = int(re.findall(r"Saved step (\d+) ", chief.output)[-1])

    steps = last_saved + 35
    with training(directory, steps, env) as workers:
        for worker in workers:
            assert worker.process.wait(300) == 0, worker.output
            start = int(re.search(r"Starting at step (\d+)", worker.output)[1])
            assert start in (last_saved, last_saved + 10)  # The kill may come between a save and its line.
            weight = float(re.search(rf"Saved step {steps} with weight (\S+)", worker.output)[1])
            # Each step closes 0.5% of the gap to 3, so the weight tells how many were taken in all.
            assert abs(weight - 3 * (1 - 0.995**steps)) < 1e-4
