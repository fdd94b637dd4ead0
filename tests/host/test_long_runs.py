"""Rebinding under load, many threads, and many calls: every byte is right and nothing piles up."""

import pytest

from tests.host.runs import SEED, repeated


@repeated(10)
def test_open_files_finish_on_their_old_backend_when_the_scheme_is_rebound(backend, seeds):
    program = """
        register()
        write_records(f"{ROOT}/data", 600, 5000)
        iterator = iter(tf.data.TFRecordDataset(f"{ROOT}/data", buffer_size=8192).prefetch(2))
        writer, scheme = GFile(f"{ROOT}/copy", "wb"), ROOT.split(":")[0]
        for index, data in enumerate(iterator):
            assert data.numpy() == record(index, 5000)
            writer.write(b"x")
            if chance.random() < 0.02:
                tffs.register(scheme, "memory")
                assert not gfile.exists(f"{ROOT}/data")
                if chance.random() < 0.5:
                    tffs.unregister(scheme)
        writer.close()
        finish()
    """
    for run in backend.run_each(program, seeds):
        run.expect()
        assert run.read("copy") == b"x" * 600


SOAK = """
    import concurrent.futures, random
    register()
    shared = chance.randbytes(3 << 20)
    tf.io.write_file(f"{ROOT}/shared", shared)

    def work(worker):
        own, checked = random.Random(f"{SEED} {worker}"), 0
        for _ in range(ROUNDS):
            uri, start = f"{ROOT}/{worker}-{own.randrange(3)}", own.randrange(len(shared))
            content = shared[start : start + own.choice([0, 1, 1000, 70_000, 600_000])]
            with GFile(f"{uri}.new", "wb") as file:
                for offset in range(0, len(content) + 1, step := own.choice([999, 65_536, 10**6])):
                    file.write(content[offset : offset + step])
                    if own.random() < 0.01:
                        file.flush()
            gfile.rename(f"{uri}.new", uri, overwrite=True)
            assert (GFile(uri, "rb").read() if own.random() < 0.5 else tf.io.read_file(uri).numpy()) == content
            with GFile(f"{ROOT}/shared", "rb") as file:
                file.seek(start)
                assert file.read(len(content)) == content
            checked += 2 * len(content)
        return checked

    with concurrent.futures.ThreadPoolExecutor(32) as pool:
        tell(checked=sum(pool.map(work, range(32))))
"""


@pytest.mark.parametrize(
    "rounds", [pytest.param(3, marks=pytest.mark.every_version), pytest.param(100, marks=pytest.mark.stress)]
)
def test_32_threads_get_back_every_byte(backend, rounds, report):
    (run,) = backend.run_each(SOAK, [SEED if rounds > 3 else 0], ROUNDS=rounds, deadline=550)
    report(f"{run.expect()['checked'] >> 20} MiB checked")
    assert run.facts["checked"] > rounds << 20


LEVELLING = """
    from tffs.host.ffi import handles
    register()
    tf.io.write_file(f"{ROOT}/folder/data", "text")

    def measure(calls):
        for index in range(calls // 4):
            assert GFile(f"{ROOT}/folder/data").read(4) == "text"
            assert gfile.listdir(f"{ROOT}/folder") == ["data"]
            try:
                GFile(f"{ROOT}/missing{index}").read()
            except tf.errors.NotFoundError:
                pass
            GFile(f"{ROOT}/dropped", "w").write("text")
        gc.collect()
        with open("/proc/self/statm") as pages:
            resident = int(pages.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")
        return {
            "bytes": resident,
            "blocks": sys.getallocatedblocks(),
            "descriptors": len(os.listdir("/proc/self/fd")),
            "threads": len(os.listdir("/proc/self/task")),
            "handles": sum(map(len, (handles.readers, handles.writers, handles.gatherers, handles.regions))),
        }

    finish(warm=measure(CALLS // 5), end=measure(CALLS - CALLS // 5))
"""


@pytest.mark.parametrize(
    "calls",
    [
        pytest.param(2000, marks=pytest.mark.every_version),
        pytest.param(100_000, marks=[pytest.mark.stress, pytest.mark.timeout(3600)]),
    ],
)
def test_memory_descriptors_threads_and_handles_level_off(backend, calls, report):
    facts = backend.run(LEVELLING, CALLS=calls, deadline=3500).expect()
    growth = {name: facts["end"][name] - facts["warm"][name] for name in facts["end"]}
    report(f"growth over the last four fifths: {growth}")
    assert facts["end"]["handles"] == 0
    assert growth["descriptors"] <= 8 and growth["threads"] <= 8
    assert growth["blocks"] < 1000 and growth["bytes"] < 8 << 20
