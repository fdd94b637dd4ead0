"""A signal at any moment reaches the program, and leaves whole records and working checkpoints behind."""

import dataclasses
import gzip
import statistics

import pytest

from tests.host.records import count_whole, record
from tests.host.runs import repeated

# The seed picks the handler, and whether it is set before or after the scheme is registered.
ANY_HANDLER = """
    class Preempted(Exception):
        pass

    def preempt(*_):
        raise Preempted

    number, handler, expected = [
        (signal.SIGINT, signal.default_int_handler, KeyboardInterrupt),
        (signal.SIGTERM, lambda *_: sys.exit(3), SystemExit),
        (signal.SIGUSR1, preempt, Preempted),
    ][SEED % 3]
    steps = [lambda: signal.signal(number, handler), register if ROOT.count("://") else bool]
    for step in steps[:: chance.choice([1, -1])]:
        step()

    def interrupted(work):
        '''Whether the signal arrives. A lost one is noticed by a second, which only counts.'''
        late = []
        signal.signal(signal.SIGUSR2, lambda *_: late.append(1))
        moment = chance.uniform(0.001, 0.08)
        try:
            work(lambda: (signal_after(number, moment), signal_after(signal.SIGUSR2, moment + 3)), late)
        except expected:
            return True
        return False
"""

WRITING = (
    ANY_HANDLER
    + """
    kind = ["records", "gzip", "gfile"][SEED // 3 % 3]
    size, done = chance.choice([10, 100, 5000, 100_000]), 0

    def work(start, late):
        global done
        uri = f"{ROOT}/data"
        with GFile(uri, "wb") if kind == "gfile" else tf.io.TFRecordWriter(uri, "GZIP" * (kind == "gzip")) as file:
            start()
            while not late:
                file.write(record(done, size))
                done += 1
                if chance.random() < 0.001:
                    file.flush()

    arrived = interrupted(work)
    gfile.exists(f"{ROOT}/data")  # This waits for a close that went to the background.
    finish(arrived=arrived, done=done, kind=kind, size=size)
"""
)

READING = (
    ANY_HANDLER
    + """
    uri = f"{ROOT}/data"
    write_records(uri, 300, 5000)
    whole = GFile(uri, "rb").read()
    dataset = tf.data.TFRecordDataset(uri, buffer_size=16384)

    def by_gfile():
        with GFile(uri, "rb") as file:
            assert b"".join(iter(lambda: file.read(70_000), b"")) == whole

    def by_op():
        assert tf.io.read_file(uri).numpy() == whole

    def by_dataset(source=dataset):
        for index, data in enumerate(source):
            assert data.numpy() == record(index, 5000)

    read = [by_gfile, by_op, by_dataset, lambda ahead=dataset.prefetch(4): by_dataset(ahead)][SEED // 3 % 4]

    def work(start, late):
        read()
        start()
        while not late:
            read()

    arrived = interrupted(work)
    read()
    finish(arrived=arrived, through_dataset=SEED // 3 % 4 >= 2)
"""
)


@repeated(100, quick=9)
def test_a_signal_during_writes_arrives_and_tears_nothing(backend, seeds):
    for run in backend.run_each(WRITING, seeds):
        facts = run.expect()
        assert facts["arrived"], run
        content, size = run.read("data") or b"", facts["size"]
        if facts["kind"] == "gfile":
            count = len(content) // size
            assert content == b"".join(record(index, size) for index in range(count)), run
        else:
            count = count_whole(gzip.decompress(content) if facts["kind"] == "gzip" else content, size)
        assert count - facts["done"] in (0, 1), run


controls_by_seeds = {}


@repeated(100, quick=12)
def test_a_signal_during_reads_arrives_as_reliably_as_on_native_files(backend, local, seeds, report):
    native = dataclasses.replace(local, root=local.root.removeprefix("local://"))
    if seeds not in controls_by_seeds:
        controls_by_seeds[seeds] = native.run_each(READING, seeds)
    runs, controls = backend.run_each(READING, seeds), controls_by_seeds[seeds]
    for run in runs:
        # TensorFlow itself loses some signals in a dataset loop, where it calls Python and ignores the error.
        assert run.expect(quiet=False)["arrived"] or run.facts["through_dataset"], run
    lost, lost_natively = (sum(not run.facts.get("arrived") for run in each) for each in (runs, controls))
    report(f"{lost} of {len(runs)} lost, and {lost_natively} on native files")
    # Equal rates differ by more than four standard deviations in under one trial in 10,000.
    assert lost - lost_natively <= 4 * (lost + lost_natively) ** 0.5


STALLED = """
    register(Hooked(stalling, remote=True), timeout=600)
    uri = f"{ROOT}/stalled"
    gfile.makedirs(ROOT)
    tf.io.write_file(f"{ROOT}/source", "text")
    gfile.rename(f"{ROOT}/source", uri)

    def write(file, then):
        with file:
            file.write(b"text")
            then(file)

    cases = [
        lambda: GFile(uri).read(),
        lambda: tf.io.read_file(uri),
        lambda: write(GFile(uri, "wb"), GFile.flush),
        lambda: write(tf.io.TFRecordWriter(uri), lambda file: None),
        lambda: write(GFile(uri, "wb"), lambda file: time.sleep(600)),
        lambda: write(tf.io.TFRecordWriter(uri), lambda file: time.sleep(600)),
        lambda: tf.io.write_file(uri, "text"),
    ]
    tf.io.read_file(sys.argv[0])
    moment = chance.uniform(0.2, 0.6)
    sent = time.monotonic() + moment
    try:
        signal_after(signal.SIGINT, moment)
        cases[SEED % len(cases)]()
    except KeyboardInterrupt:
        finish(seconds=time.monotonic() - sent)
"""


@repeated(100, quick=7)
def test_ctrl_c_arrives_while_the_backend_stalls(stalling, seeds, report):
    seconds = [run.expect()["seconds"] for run in stalling.run_each(STALLED, seeds, width=4)]
    report(f"arrived after a median of {statistics.median(seconds):.2f} s, and at most {max(seconds):.2f} s")


@pytest.mark.every_version
def test_ctrl_c_during_the_open_of_a_file_that_then_stalls_arrives(stalling):
    program = """
        class Plugin(Hooked(stalling, remote=True)):
            def stat(self, path):
                if once and path.endswith("stalled"):
                    os.kill(os.getpid(), once.pop())
                return super().stat(path)

        once = [signal.SIGINT]
        register(Plugin, timeout=600)
        try:
            with GFile(f"{ROOT}/stalled", "w") as file:
                file.write("text")
        except KeyboardInterrupt:
            finish(arrived=True)
    """
    assert stalling.run(program).expect() == {"arrived": True}


@repeated(8)
def test_ctrl_c_arrives_by_the_deadline_while_a_prefetch_thread_stalls(stalling, seeds):
    program = """
        register(Hooked(stalling, remote=True), timeout=2)
        tf.io.write_file(f"{ROOT}/source", "text")
        gfile.rename(f"{ROOT}/source", f"{ROOT}/stalled")
        iterator = iter(tf.data.TextLineDataset(f"{ROOT}/stalled").prefetch(1))
        try:
            signal_after(signal.SIGINT, chance.uniform(0.5, 1))
            next(iterator)
        except KeyboardInterrupt:
            finish(arrived=True)
    """
    for run in stalling.run_each(program, seeds, width=4):
        assert run.expect(quiet=False) == {"arrived": True}


@pytest.mark.every_version
def test_a_close_that_ctrl_c_cuts_short_still_lands_before_the_next_use_and_before_exit(stalling):
    program = """
        register(Hooked(stalling, remote=True))
        for name in ("read-slow", "exit-slow"):
            try:
                with tf.io.TFRecordWriter(f"{ROOT}/{name}") as writer:
                    writer.write(record(0))
                    signal_after(signal.SIGINT, 0.3)
            except KeyboardInterrupt:
                tell(**{name: name == "exit-slow" or gfile.stat(f"{ROOT}/{name}").length})
    """
    run = stalling.run(program)
    assert run.expect() == {"read-slow": 116, "exit-slow": True}
    assert count_whole(run.read("exit-slow")) == 1


@pytest.mark.every_version
def test_a_handler_that_only_sets_a_flag_does_not_cancel_a_slow_call_until_a_second_ctrl_c(stalling):
    program = """
        register(Hooked(stalling, remote=True), timeout=600)
        seen = []
        signal.signal(signal.SIGINT, lambda *_: seen.append(1))
        signal_after(signal.SIGINT, 0.3)
        tf.io.write_file(f"{ROOT}/slow", "text")
        tell(seen=len(seen))
        signal_after(signal.SIGINT, 0.3, every=0.3)
        try:
            tf.io.write_file(f"{ROOT}/stalled", "text")
        except tf.errors.CancelledError:
            finish(cancelled=True)
    """
    run = stalling.run(program)
    assert run.expect() == {"seen": 1, "cancelled": True}
    assert run.read("slow") == b"text"


MASKING = """
    def refuse(method, path):
        if method == "write":
            raise PermissionError("refused")

    register(Hooked(refuse))
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(3))

    def outcome(function, *arguments):
        try:
            function(*arguments)
        except BaseException as error:
            return type(error).__name__

    def in_with(file, number):
        with file:
            file.write(b"text")
            signal.raise_signal(number)

    def in_finally(file):
        try:
            file.write(b"text")
            signal.raise_signal(signal.SIGINT)
        finally:
            file.close()

    def save_in_handler():
        try:
            signal.raise_signal(signal.SIGINT)
        except KeyboardInterrupt:
            with GFile(f"{ROOT}/save", "wb") as file:
                file.write(b"text")

    finish(outcomes=[
        outcome(in_with, GFile(f"{ROOT}/a", "wb"), signal.SIGINT),
        outcome(in_with, tf.io.TFRecordWriter(f"{ROOT}/b"), signal.SIGINT),
        outcome(in_with, GFile(f"{ROOT}/c", "wb"), signal.SIGTERM),
        outcome(in_finally, GFile(f"{ROOT}/d", "wb")),
        outcome(save_in_handler),
    ])
"""


@pytest.mark.every_version
def test_a_failed_close_never_masks_an_interrupt_and_never_looks_successful(backend):
    run = backend.run(MASKING)
    expected = ["KeyboardInterrupt", "KeyboardInterrupt", "SystemExit", "KeyboardInterrupt", "PermissionDeniedError"]
    assert run.expect(quiet=False) == {"outcomes": expected}
    assert all(f"/{name}: " in run.stderr for name in "abcd")


@repeated(100, quick=4)
def test_a_sigterm_handler_saves_a_checkpoint_with_its_iterator_and_closes_a_writer(backend, seeds):
    program = """
        register()
        write_records(f"{ROOT}/data", 400, 2000)
        dataset = tf.data.TFRecordDataset(f"{ROOT}/data", buffer_size=4096).repeat()
        dataset = dataset.prefetch(4) if SEED % 2 else dataset
        iterator, weights = iter(dataset), tf.Variable(tf.range(1000.0))
        log = tf.io.TFRecordWriter(f"{ROOT}/log")
        done = 0

        def preempted(*_):
            path = tf.train.Checkpoint(iterator=iterator, weights=weights).write(f"{ROOT}/saved")
            log.close()
            twin, blank = iter(dataset), tf.Variable(tf.zeros(1000))
            tf.train.Checkpoint(iterator=twin, weights=blank).read(path).assert_consumed()
            assert blank.numpy().tolist() == list(range(1000))
            finish(done=done, resumes_at=int(next(twin).numpy()[:9]))

        signal.signal(signal.SIGTERM, preempted)
        next(iter(dataset))
        signal_after(signal.SIGTERM, chance.uniform(0.001, 0.1))
        while True:
            assert next(iterator).numpy() == record(done % 400, 2000)
            log.write(record(done))
            done += 1
    """
    for run in backend.run_each(program, seeds):
        facts = run.expect()
        assert (facts["resumes_at"] - facts["done"]) % 400 in (0, 1), run
        assert count_whole(run.read("log")) - facts["done"] in (0, 1), run


IN_THE_FIRST_CONVERSION = """
    def signal_inside(frame, event, _):
        converting = frame.f_back if event == "call" else frame if event == "return" else None
        if converting and converting.f_code.co_name == "_numpy":
            sys.setprofile(None)
            signal.raise_signal(signal.SIGTERM)

    register()
    tf.config.threading.set_inter_op_parallelism_threads(3)  # Refused if registering had started the runtime.
    tensor = tf.constant(7)
    signal.signal(signal.SIGTERM, lambda *_: finish(seen=int(tensor.numpy())))
    sys.setprofile(signal_inside)
    tensor.numpy()
"""


@pytest.mark.every_version
def test_a_handler_can_read_a_tensor_when_it_interrupts_the_first_such_read(local):
    assert local.run(IN_THE_FIRST_CONVERSION).expect() == {"seen": 7}


@repeated(10)
def test_a_storm_of_signals_runs_handlers_only_between_calls(backend, seeds):
    program = """
        from tffs.host.ffi import guard
        register()
        inside = []
        signal.signal(signal.SIGUSR1, lambda *_: inside.append(bool(guard.innermost(sys._getframe()))))
        stop = signal_after(signal.SIGUSR1, 0, every=0.0002)
        write_records(f"{ROOT}/data", 20_000)
        stop()
        finish(ran=bool(inside), inside=any(inside))
    """
    for run in backend.run_each(program, seeds):
        assert run.expect() == {"ran": True, "inside": False}
        assert count_whole(run.read("data")) == 20_000


@pytest.mark.every_version
def test_ctrl_c_interrupts_a_handler_that_was_itself_deferred(backend):
    program = """
        signals = {"first": signal.SIGTERM, "second": signal.SIGINT}

        def send(method, path):
            if number := method == "write" and signals.pop(os.path.basename(path), None):
                os.kill(os.getpid(), number)
                time.sleep(0.2)

        register(Hooked(send))

        def save(*_):
            try:
                tf.io.write_file(f"{ROOT}/second", "text")
                for _ in range(1000):
                    time.sleep(0.01)
            except KeyboardInterrupt:
                finish(arrived=True)
            finish(arrived=False)

        signal.signal(signal.SIGTERM, save)
        tf.io.write_file(f"{ROOT}/first", "text")
        time.sleep(60)
    """
    assert backend.run(program).expect() == {"arrived": True}
