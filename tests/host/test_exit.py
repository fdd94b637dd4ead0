"""A program ends with its own code, silently, and with its data published, whatever it leaves open."""

import gzip

import pytest

from tests.host.records import count_whole, split
from tests.host.runs import repeated

ENDING = """
    time.sleep(chance.uniform(0, 0.05))
    if SEED % 3 == 1:
        sys.exit(3)
    if SEED % 3 == 2:
        raise ValueError("planted")
"""


def expect_own_ending(run):
    run.expect([0, 3, 1][run.seed % 3], quiet=run.seed % 3 != 2)
    if run.seed % 3 == 2:
        assert run.stderr.startswith("Traceback") and run.stderr.endswith("ValueError: planted\n"), run
    return run.facts


PIPELINES = (
    """
    register()
    write_records(f"{ROOT}/data", 200, 5000)
    records = lambda: tf.data.TFRecordDataset(f"{ROOT}/data", buffer_size=8192).repeat()
    names = tf.data.Dataset.from_tensors(f"{ROOT}/data").repeat()

    def decode_slowly(name):
        square = tf.random.uniform([500, 500])
        with tf.control_dependencies([tf.debugging.assert_all_finite(square @ square, "")]):
            return tf.strings.length(tf.io.read_file(tf.identity(name)))

    def session():
        with tf.Graph().as_default():
            element = tf.compat.v1.data.make_one_shot_iterator(records().prefetch(10**5)).get_next()
            live = tf.compat.v1.Session()
        live.run(element)
        return live

    def started(dataset):
        iterator = iter(dataset)
        next(iterator)
        return iterator

    kinds = [
        lambda: started(records().prefetch(10**5)),
        lambda: started(names.map(tf.io.read_file, num_parallel_calls=8).map(tf.strings.length).prefetch(10**5)),
        session,
        lambda: started(names.map(decode_slowly, num_parallel_calls=2).prefetch(10**5)),
        lambda: started(records().prefetch(2)),
    ]
    live = [kinds[SEED % 5](), chance.choice(kinds)()]
"""
    + ENDING
)


@repeated(50, quick=5)
def test_exit_is_clean_with_live_pipelines_and_sessions(backend, seeds):
    for run in backend.run_each(PIPELINES, seeds):
        expect_own_ending(run)


UNCLOSED = (
    """
    register()
    text, count = GFile(f"{ROOT}/text", "w"), chance.randrange(1, 2000)
    plain, zipped = tf.io.TFRecordWriter(f"{ROOT}/plain"), tf.io.TFRecordWriter(f"{ROOT}/zipped", "GZIP")
    for index in range(count):
        text.write("x")
        plain.write(record(index))
        zipped.write(record(index))
    large = GFile(f"{ROOT}/large", "wb")
    large.write(record(0, 9 << 20 if SEED % 4 == 0 else 10))
    summaries = tf.summary.create_file_writer(f"{ROOT}/logs", max_queue=100)
    with summaries.as_default():
        for step in range(7):
            tf.summary.write("loss", 1.0, step=step)
    reader = GFile(gfile.glob(f"{ROOT}/logs/*")[0], "rb")
    reader.read(1)
    tell(count=count, events=reader.name.removeprefix(f"{ROOT}/"))
"""
    + ENDING
)


@repeated(50, quick=3)
def test_exit_publishes_unclosed_files_and_summaries(backend, seeds):
    for run in backend.run_each(UNCLOSED, seeds):
        facts = expect_own_ending(run)
        assert run.read("text") == b"x" * facts["count"]
        assert count_whole(run.read("plain")) == count_whole(gzip.decompress(run.read("zipped"))) == facts["count"]
        assert len(run.read("large")) == (9 << 20 if run.seed % 4 == 0 else 10)
        assert len(split(run.read(facts["events"]))) == 1 + 7


HANDLERS = (
    """
    import weakref

    def write(name):
        shared.write(f"{name} ")
        with GFile(f"{ROOT}/{name}", "w") as file:
            file.write(name)

    atexit.register(write, "before")
    weakref.finalize(write, write, "finalizer")
    register()
    atexit.register(write, "after")
    shared = GFile(f"{ROOT}/shared", "w")
    if SEED % 2:  # Otherwise the plugin is first built during exit.
        shared.write("")
"""
    + ENDING
)


@repeated(50, quick=2)
def test_atexit_handlers_can_write_whenever_they_were_registered(backend, seeds):
    for run in backend.run_each(HANDLERS, seeds):
        expect_own_ending(run)
        assert run.read("shared") == b"after before finalizer "
        assert [run.read(name) for name in ("before", "after", "finalizer")] == [b"before", b"after", b"finalizer"]


@repeated(10)
def test_exit_is_clean_while_daemon_threads_read_and_write(backend, seeds):
    program = """
    register()
    write_records(f"{ROOT}/data", 100)
    zipped, started = tf.io.TFRecordWriter(f"{ROOT}/zipped", "GZIP"), threading.Barrier(3)

    def write():
        for index in range(10**9):
            zipped.write(record(index))
            if index == 0:
                started.wait()

    def read():
        started.wait()
        while True:
            GFile(f"{ROOT}/data", "rb").read()

    for work in (write, read):
        threading.Thread(target=work, daemon=True).start()
    started.wait()
"""
    for run in backend.run_each(program + ENDING, seeds):
        expect_own_ending(run)
        assert count_whole(gzip.decompress(run.read("zipped"))) > 0


@pytest.mark.every_version
def test_exit_does_not_wait_for_a_stalled_prefetch(stalling):
    program = """
        register(Hooked(stalling, remote=True), timeout=600)
        tf.io.write_file(f"{ROOT}/fine", "line")
        gfile.copy(f"{ROOT}/fine", f"{ROOT}/stalled")
        iterator = iter(tf.data.TextLineDataset([f"{ROOT}/fine", f"{ROOT}/stalled"]).prefetch(5))
        next(iterator)
    """
    stalling.run(program).expect()


@pytest.mark.every_version
def test_a_crash_does_not_overwrite_an_old_object_with_unflushed_bytes(s3):
    program = """
        register()
        for name in ("old", "flushed", "appended", "zipped"):
            tf.io.write_file(f"{ROOT}/{name}", "old")
        files = {name: GFile(f"{ROOT}/{name}", "w") for name in ("old", "flushed", "new")}
        files["appended"] = GFile(f"{ROOT}/appended", "a")
        files["zipped"] = tf.io.TFRecordWriter(f"{ROOT}/zipped", "GZIP")
        files["flushed"].write("first ")
        files["flushed"].flush()
        for file in files.values():
            file.write("new")
        raise ValueError("planted")
    """
    run = s3.run(program)
    run.expect(1, quiet=False)
    expected = {"old": b"old", "zipped": b"old", "new": b"new", "flushed": b"first new", "appended": b"oldnew"}
    assert {name: run.read(name) for name in expected} == expected
    assert "/old keeps its old content" in run.stderr and run.stderr.count("keeps its old content") == 2


@pytest.mark.every_version
def test_a_final_publish_that_fails_is_reported_and_spoils_no_other(backend):
    program = """
        def refuse(method, path):
            if method == "write" and path.endswith("bad"):
                raise PermissionError("refused")

        register(Hooked(refuse))
        files = [GFile(f"{ROOT}/{name}", "w") for name in ("bad", "good")]
        for file in files:
            file.write("text")
        sys.exit(3)
    """
    run = backend.run(program)
    run.expect(3, quiet=False)
    (line,) = run.stderr.splitlines()
    assert "/bad were not published at exit: PERMISSION_DENIED" in line
    assert run.read("good") == b"text"


CLOSED_BY_FINALIZER = """
    import weakref
    closed = []

    def refuse_when_closed(method, path):
        if closed and method == "write":
            raise RuntimeError("the session is closed")

    register(Hooked(refuse_when_closed))
    weakref.finalize(register, closed.append, True)
    file = GFile(f"{ROOT}/text", "w")
    file.write("text")
"""


@pytest.mark.every_version
def test_files_are_published_before_a_client_library_closes_its_connections(backend):
    run = backend.run(CLOSED_BY_FINALIZER)
    run.expect()
    assert run.read("text") == b"text"


CACHING = """
    register()
    write_records(f"{ROOT}/data", 100)
    live = [iter(tf.data.TFRecordDataset(f"{ROOT}/data").cache(f"{root}/cache").batch(2)) for root in (ROOT, NATIVE)]
    for iterator in live:
        next(iterator)
    assert gfile.exists(f"{NATIVE}/cache_0.lockfile")
"""


@pytest.mark.every_version
def test_exit_removes_the_lock_of_a_half_filled_cache(backend):
    run = backend.run(CACHING)
    run.expect(quiet=False)
    assert run.read("cache_0.lockfile") is None and not list(run.folder.glob("native/*.lockfile"))


@pytest.mark.every_version
def test_a_call_during_teardown_fails_loudly(local):
    program = """
        class Late:
            def __del__(self, write=os.write):
                self.file.close()
                try:
                    self.exists(self.uri)
                except Exception as error:
                    write(2, error.message.encode())

        register()
        late = Late()
        late.exists, late.uri = gfile.exists, ROOT
        late.file = GFile(f"{ROOT}/text", "w")
        late.file.write("text")
        iterator = iter(tf.data.TextLineDataset(f"{ROOT}/text").prefetch(1))
    """
    run = local.run(program)
    run.expect(quiet=False)
    assert run.read("text") == b"text"
    assert run.stderr.endswith("use an atexit handler, not __del__")


@pytest.mark.every_version
def test_python_still_closes_its_own_files_when_the_plugin_is_defined_in_the_program(local):
    program = """
        register(Hooked(lambda *_: None))
        files = [GFile(f"{ROOT}/text", "w"), open(f"{NATIVE}/text", "w")]
        for file in files:
            file.write("text")
        iterator = iter(tf.data.TextLineDataset(sys.argv[0]).map(lambda line: line).prefetch(1))
    """
    run = local.run(program)
    run.expect()
    assert run.read("text") == (run.folder / "native/text").read_bytes() == b"text"


@pytest.mark.every_version
def test_exit_is_clean_with_a_live_data_service(backend):
    program = """
        register()
        write_records(f"{ROOT}/data", 200, 5000)
        service = tf.data.experimental.service
        dispatcher = service.DispatchServer()
        worker = service.WorkerServer(service.WorkerConfig(dispatcher.target.split("://")[1]))
        dataset = tf.data.TFRecordDataset(f"{ROOT}/data", buffer_size=8192).repeat()
        iterator = iter(dataset.apply(service.distribute("parallel_epochs", dispatcher.target)))
        next(iterator)
        sys.exit(3)
    """
    backend.run(program).expect(3)


@pytest.mark.every_version
@pytest.mark.parametrize("others", [0, 2])
def test_a_compressed_file_may_be_flushed_and_closed_after_exit_has_finished_it(backend, others):
    program = """
        import weakref

        class Shard:
            def __init__(self, name):
                self.writer = tf.io.TFRecordWriter(f"{ROOT}/{name}", "GZIP")
                self.writer.write(record(0))

            def __del__(self):
                self.writer.flush()
                self.writer.close()

        def write_late(writer):
            try:
                writer.write(record=record(1))
            except tf.errors.FailedPreconditionError:
                tell(refused=True)

        register()
        shards = [Shard(number) for number in range(1 + OTHERS)]
        weakref.finalize(register, write_late, shards[0].writer)
    """
    run = backend.run(program, OTHERS=others, deadline=30)
    assert run.expect() == {"refused": True}
    assert all(count_whole(gzip.decompress(run.read(str(number)))) == 1 for number in range(1 + others))
