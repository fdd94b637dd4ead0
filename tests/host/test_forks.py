"""A child process reads and writes for itself, and leaves the parent's open files alone."""

import pytest

from tests.host.records import count_whole
from tests.host.runs import repeated

FORKING = """
    import multiprocessing, warnings
    warnings.filterwarnings("ignore", ".*fork")
    register()
    content = record(0, 3 << 20)
    with GFile(f"{ROOT}/data", "wb") as file:
        file.write(content)
    reader = GFile(f"{ROOT}/data", "rb")
    reader.read(1 << 20)
    text, records = GFile(f"{ROOT}/text", "w"), tf.io.TFRecordWriter(f"{ROOT}/records")
    text.write("parent ")
    for index in range(90):
        records.write(record(index, 100_000))  # Enough to have a part on its way.
    stop = threading.Event()

    def churn(name):
        while not stop.is_set():
            assert GFile(f"{ROOT}/data", "rb").read() == content
            with GFile(f"{ROOT}/{name}", "w") as file:
                file.write(name)

    def child(name):
        global text, records
        assert reader.read() == content[1 << 20 :]
        with GFile(f"{ROOT}/{name}", "w") as file:
            file.write(name)
        try:
            text.write("child ")
        except tf.errors.FailedPreconditionError:
            tell(**{name: "refused"})
        if chance.random() < 0.5:
            del text, records

    threads = [threading.Thread(target=churn, args=(f"busy{index}",)) for index in range(2)]
    for thread in threads:
        thread.start()
    time.sleep(chance.uniform(0, 0.1))
    if not (pid := os.fork()):
        child("by_fork")
        sys.exit(3)
    process = multiprocessing.get_context("fork").Process(target=child, args=("by_multiprocessing",))
    process.start()
    stop.set()
    process.join()
    codes = [process.exitcode, os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])]
    early = gfile.exists(f"{ROOT}/text") and GFile(f"{ROOT}/text").read()
    text.write("again")
    text.close()
    records.close()
    finish(codes=codes, early=bool(early))
"""


@repeated(15)
def test_a_forked_child_works_and_never_touches_the_parents_writers(backend, seeds):
    for run in backend.run_each(FORKING, seeds):
        assert run.expect() == {"codes": [0, 3], "early": False, "by_fork": "refused", "by_multiprocessing": "refused"}
        assert (run.read("by_fork"), run.read("by_multiprocessing")) == (b"by_fork", b"by_multiprocessing")
        assert run.read("text") == b"parent again"
        assert count_whole(run.read("records"), 100_000) == 90


@pytest.mark.every_version
def test_a_spawned_child_reads_and_writes(backend):
    program = """
        import multiprocessing
        register()
        if __name__ == "__main__":
            tf.io.write_file(f"{ROOT}/data", "text")
            held = GFile(f"{ROOT}/held", "w")
            held.write("parent")
            process = multiprocessing.get_context("spawn").Process(target=exec, args=("pass", {}))
            process.start()
            process.join()
            held.close()
            finish(code=process.exitcode)
        else:
            left_open = GFile(f"{ROOT}/child", "w")
            left_open.write(GFile(f"{ROOT}/data").read())
    """
    run = backend.run(program)
    assert run.expect(quiet=False) == {"code": 0}
    assert (run.read("child"), run.read("held")) == (b"text", b"parent")


@pytest.mark.every_version
def test_an_inherited_reader_goes_on_through_the_childs_own_plugin(local):
    program = """
        class Pids(tffs.ObjectStore):
            def __init__(self):
                self.pid = os.getpid()

            def stat(self, key):
                return tffs.Stat(size=1 << 30)

            def read(self, key, offset, size):
                assert self.pid == os.getpid()
                return bytes(size)

        tffs.register("pids", Pids)
        reader = GFile("pids://file", "rb")
        reader.read(1)
        if not (pid := os.fork()):
            finish(read=len(reader.read(20 << 20)))
        os.waitpid(pid, 0)
        finish()
    """
    assert local.run(program).expect(quiet=False) == {"read": 20 << 20}
