"""An exception arrives unchanged, whatever is freed while it unwinds, and a plugin's own never crashes the process."""

from tests.host.runs import repeated

UNWINDING = """
    import traceback
    register()
    write_records(f"{ROOT}/data", 3000)
    records = tf.data.TFRecordDataset(f"{ROOT}/data").repeat()
    planted = ValueError("planted")

    def fail(*_):
        raise planted

    def loop(dataset):
        stop = chance.randrange(1, 30)
        for step, _ in enumerate(dataset):
            if step == stop:
                fail()

    def opened(file, use):
        use(file)
        return file

    def summary_writer():
        writer = tf.summary.create_file_writer(f"{ROOT}/logs")
        with writer.as_default():
            tf.summary.write("loss", 1.0, step=0)
        return writer

    cases = {
        "plain": lambda: loop(records),
        "prefetch": lambda: loop(records.prefetch(8)),
        "numpy": lambda: loop(records.as_numpy_iterator()),
        "interleave": lambda: loop(tf.data.TFRecordDataset([f"{ROOT}/data"] * 4, num_parallel_reads=4)),
        "cache": lambda: loop(records.cache(f"{ROOT}/cache")),
        "distributed": lambda: loop(tf.distribute.MirroredStrategy().experimental_distribute_dataset(records.batch(2))),
        # The first element is on the interpreter's stack alone when the second raises.
        "reader": lambda: [opened(GFile(f"{ROOT}/data", "rb"), lambda file: file.read(1)), fail()],
        "records": lambda: [opened(tf.compat.v1.io.tf_record_iterator(f"{ROOT}/data"), next), fail()],
        "writer": lambda: [opened(GFile(f"{ROOT}/text", "w"), lambda file: file.write("kept")), fail()],
        "record writer": lambda: [opened(tf.io.TFRecordWriter(f"{ROOT}/one"), lambda file: file.write(b"x")), fail()],
        "summary writer": lambda: [summary_writer(), fail()],
    }
    arrived = []
    for name, case in cases.items():
        try:
            case()
        except ValueError as error:
            functions = [frame.name for frame in traceback.extract_tb(error.__traceback__)]
            assert error is planted and functions[1] == "<lambda>" and functions[-1] == "fail", (name, functions)
            arrived.append(name)
        planted.__traceback__ = None
    finish(missing=[name for name in cases if name not in arrived])
"""


@repeated(5)
def test_an_exception_survives_the_freeing_of_iterators_and_files(backend, seeds):
    for run in backend.run_each(UNWINDING, seeds):
        assert run.expect(quiet=False) == {"missing": []}
        assert "tffs" not in run.stderr and "Exception ignored" not in run.stderr
        assert run.read("text") == b"kept"
        assert len(run.read("one")) == 17


@repeated(3)
def test_an_exception_in_model_fit_arrives_with_its_traceback(backend, seeds):
    program = """
        import keras
        register()
        write_records(f"{ROOT}/data", 500)
        data = tf.data.TFRecordDataset(f"{ROOT}/data").map(lambda _: ([1.0], [2.0])).batch(4).prefetch(2)
        model = keras.Sequential([keras.Input([1]), keras.layers.Dense(1)])
        model.compile("sgd", "mse")
        stop = chance.randrange(1, 20)

        def after_batch(batch, logs):
            if batch == stop:
                raise ValueError("planted")

        model.fit(data, verbose=0, callbacks=[keras.callbacks.LambdaCallback(on_train_batch_end=after_batch)])
    """
    for run in backend.run_each(program, seeds):
        run.expect(1, quiet=False)
        assert run.stderr.endswith("ValueError: planted\n") and "in after_batch" in run.stderr


@repeated(5)
def test_a_plugin_may_call_gfile_or_raise_anything(backend, seeds):
    program = """
        tffs.register("inner", "memory")
        planted = None

        def hook(method, path):
            with GFile("inner://log/calls", "a") as log:
                log.write(".")
            if planted and method != "close":
                raise planted

        register(Hooked(hook), retries=0)
        uses = [
            lambda: GFile(f"{ROOT}/data").read().encode(),
            lambda: tf.io.read_file(f"{ROOT}/data").numpy(),
            lambda: next(iter(tf.data.TextLineDataset(f"{ROOT}/data").prefetch(1))).numpy(),
            lambda: tf.io.write_file(f"{ROOT}/other", "text") or b"text",
        ]
        tf.io.write_file(f"{ROOT}/data", "text")

        class Unprintable(BaseException):
            def __str__(self):
                raise SystemExit

        codes = {}
        for kind in (BaseException, MemoryError, SystemExit, GeneratorExit, KeyboardInterrupt, Unprintable):
            for use in uses:
                planted = kind
                try:
                    codes.setdefault(kind.__name__, set()).add(use())
                except tf.errors.OpError as error:
                    codes[kind.__name__].add(type(error).__name__)
                planted = None
                assert use() == b"text"
        finish(codes={name: list(found) for name, found in codes.items()}, calls=GFile("inner://log/calls").size())
    """
    for run in backend.run_each(program, seeds):
        facts = run.expect(quiet=False)
        assert facts["calls"] > 0
        assert facts["codes"] == {
            **{name: ["UnknownError"] for name in ("BaseException", "SystemExit", "GeneratorExit", "Unprintable")},
            "MemoryError": ["ResourceExhaustedError"],
            "KeyboardInterrupt": ["CancelledError"],
        }
