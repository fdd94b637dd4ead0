"""The garbage collector may free a file or a pipeline on any thread, under any lock."""

import gzip

from tests.host.records import count_whole, split
from tests.host.runs import repeated

GARBAGE = """
    gc.disable()

    def abandon(*things):
        cycle = list(things)
        cycle.append(cycle)
"""

UNDER_THE_PLUGINS_LOCK = (
    GARBAGE
    + """
    lock = threading.Lock()

    def locked(method, path):
        with lock:
            if path.endswith("trigger") and method == "read":
                gc.collect()

    register(Hooked(locked), timeout=600)
    tf.io.write_file(f"{ROOT}/trigger", "text")
    text, zipped = GFile(f"{ROOT}/text", "w"), tf.io.TFRecordWriter(f"{ROOT}/zipped", "GZIP")
    noise, reader = tf.io.TFRecordWriter(f"{ROOT}/noise", "GZIP"), GFile(f"{ROOT}/trigger")
    text.write("text")
    zipped.write(record(0))
    noise.write(chance.randbytes(200_000))
    reader.read(1)
    abandon(text, zipped, noise, reader)
    del text, zipped, noise, reader
    if SEED % 2:
        with lock:
            gc.collect()
    else:
        GFile(f"{ROOT}/trigger").read()
    tell(text=GFile(f"{ROOT}/text").read())
"""
)


@repeated(6, quick=2)
def test_files_freed_under_the_plugins_own_lock_are_published(backend, seeds):
    for run in backend.run_each(UNDER_THE_PLUGINS_LOCK, seeds):
        assert run.expect() == {"text": "text"}
        assert count_whole(gzip.decompress(run.read("zipped"))) == 1
        assert [len(data) for data in split(gzip.decompress(run.read("noise")))] == [200_000]


@repeated(4)
def test_a_file_freed_on_the_plugins_event_loop_is_published(backend, seeds):
    program = """
    import asyncio
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()

    async def call(function):
        function()

    register(Hooked(lambda *_: asyncio.run_coroutine_threadsafe(call(bool), loop).result()), timeout=600)
    file = GFile(f"{ROOT}/text", "w")
    file.write("text")
    abandon(file)
    del file
    asyncio.run_coroutine_threadsafe(call(gc.collect), loop).result()
"""
    for run in backend.run_each(GARBAGE + program, seeds):
        run.expect()
        assert run.read("text") == b"text"


IN_ITS_OWN_READ = (
    GARBAGE
    + """
    abandoned, collected = threading.Event(), threading.Event()

    def collect(method, path):
        if method == "read" and path.endswith("second"):
            abandoned.wait()
            gc.collect()
            collected.set()

    register(Hooked(collect), timeout=600)
    for name in ("first", "second"):
        tf.io.write_file(f"{ROOT}/{name}", "line")
    lines = lambda: tf.data.TextLineDataset([f"{ROOT}/first", f"{ROOT}/second"]).prefetch(4)

    def iterator():
        source = iter(lines())
        step = tf.function(lambda: next(source), autograph=False)
        step()
        return step

    def session():
        with tf.Graph().as_default():
            element = tf.compat.v1.data.make_one_shot_iterator(lines()).get_next()
            live = tf.compat.v1.Session()
        live.run(element)
        return live

    abandon([iterator, session][SEED % 2]())
    abandoned.set()
    collected.wait()
"""
)


@repeated(6, quick=2)
def test_a_pipeline_may_be_collected_inside_a_read_by_its_own_prefetch_thread(backend, seeds):
    for run in backend.run_each(IN_ITS_OWN_READ, seeds):
        run.expect()


WHILE_CREATING_A_SUMMARY = (
    GARBAGE
    + """
    def allocate(method, path):
        gc.set_threshold(1)
        [[] for _ in range(100)]
        gc.set_threshold(10**9)

    register(Hooked(allocate), timeout=600)
    gc.collect()
    gc.set_threshold(10**9)
    gc.enable()
    abandon(tf.data.Dataset.range(5).shuffle(5).cache())
    tf.summary.create_file_writer(f"{ROOT}/logs").close()
    finish(enabled=gc.isenabled())
"""
)


@repeated(4)
def test_a_summary_writer_can_be_created_while_a_dataset_awaits_collection(backend, seeds):
    for run in backend.run_each(WHILE_CREATING_A_SUMMARY, seeds):
        assert run.expect() == {"enabled": True}


@repeated(4)
def test_a_collected_object_can_close_its_reader_and_then_its_writer(backend, seeds):
    program = """
    class Job:
        def __init__(self, number):
            self.name = f"{ROOT}/{number}"
            self.source, self.target = GFile(f"{ROOT}/source"), GFile(f"{self.name}.part", "w")
            self.target.write(self.source.read())

        def __del__(self):
            self.source.close()
            self.target.close()
            gfile.rename(f"{self.name}.part", self.name)

    register()
    tf.io.write_file(f"{ROOT}/source", "text")
    for number in range(5):
        abandon(Job(number))
        gc.collect()
"""
    for run in backend.run_each(GARBAGE + program, seeds):
        run.expect()
        assert [run.read(str(number)) for number in range(5)] == [b"text"] * 5
