"""Each workaround is needed, is installed only with a scheme, and leaves other tools working."""

import sys
import textwrap

import pytest
import tensorflow as tf

from tests.host import test_collector, test_copies, test_exceptions, test_exit, test_signals

pytestmark = pytest.mark.every_version

SIGNAL_IN_A_WRITE = """
    once = [signal.SIGINT]
    register(Hooked(lambda method, path: method == "write" and once and signal.raise_signal(once.pop())))
    try:
        tf.io.write_file(f"{ROOT}/data", "text")
    except KeyboardInterrupt:
        finish(size=gfile.stat(f"{ROOT}/data").length)
"""

CHILD_WRITES = """
    register()
    file = GFile(f"{ROOT}/text", "w")
    file.write("parent")
    if not (pid := os.fork()):
        file.write("child")
        finish(child="was told that its write worked")
    os.waitpid(pid, 0)
    finish()
"""

THREAD_AT_TEARDOWN = """
    class Slow:
        def __del__(self, sleep=time.sleep, listdir=os.listdir, write=os.write):
            sleep(1)
            write(1, b'{"ended": %d}' % len(self.threads - set(listdir("/proc/self/task"))))

    register()
    write_records(f"{ROOT}/data", 10)
    names = tf.data.Dataset.from_tensors(f"{ROOT}/data").repeat()
    iterator, slow = iter(names.map(tf.io.read_file, num_parallel_calls=8).prefetch(10**5)), Slow()
    next(iterator)
    slow.threads = set(os.listdir("/proc/self/task"))
"""


def skipping(name):
    return f"workarounds.tried.add(workarounds.{name})"


def sabotaged(sabotage, program):
    return f"from tffs.host import workarounds\n{sabotage}\n{textwrap.dedent(program)}"


def fails(run):
    return run.code != 0


WITHOUT = {
    "iterators": (skipping("iterators"), test_exceptions.UNWINDING, fails),
    "deferral": (skipping("deferral"), SIGNAL_IN_A_WRITE, fails),
    "ctrl_c": (skipping("ctrl_c"), test_signals.STALLED, fails),
    "detect": (skipping("detect"), test_collector.UNDER_THE_PLUGINS_LOCK, fails),
    "destructors": ("workarounds.destructors._is_unsafe_here = bool", test_collector.IN_ITS_OWN_READ, fails),
    "summary_creation": (skipping("summary_creation"), test_collector.WHILE_CREATING_A_SUMMARY, fails),
    "fork": (skipping("fork"), CHILD_WRITES, lambda run: run.facts),
    "sequence": (skipping("sequence"), test_exit.UNCLOSED, fails),
    "keep_alive": (skipping("keep_alive"), test_exit.PIPELINES, fails),
    "park_threads": (
        "workarounds.sequence.park_threads.park = bool",
        THREAD_AT_TEARDOWN,
        lambda run: fails(run) or run.facts["ended"],
    ),
    "finalizers": (skipping("finalizers"), test_exit.CLOSED_BY_FINALIZER, lambda run: not run.read("text")),
    "compressed_records": (skipping("compressed_records"), test_exit.UNCLOSED, lambda run: not run.read("zipped")),
    "dataset_locks": (
        "workarounds.sequence.dataset_locks.release = bool",
        test_exit.CACHING,
        lambda run: run.read("cache_0.lockfile"),
    ),
    "copy_target": (
        "workarounds.copy_target.is_copying = lambda _: False",
        test_copies.FAILED_COPIES,
        lambda run: run.read("old") != b"old",
    ),
}


@pytest.mark.parametrize("name", WITHOUT)
def test_the_failure_returns_without_the_workaround(request, name):
    sabotage, program, went_wrong = WITHOUT[name]
    backend = request.getfixturevalue("s3" if name in ("copy_target", "sequence") else "local")
    run = backend.run(sabotaged(sabotage, program), deadline=8 if went_wrong is fails else 120)
    assert went_wrong(run) and "NameError" not in run.stderr and "AttributeError" not in run.stderr, run


@pytest.mark.skipif(sys.version_info >= (3, 12), reason="later versions construct an exception before pybind11 looks")
def test_ctrl_c_turns_into_another_error_if_it_is_raised_in_tensorflows_constructor(local):
    sabotage = "workarounds.deferral.error_constructors.raise_in_caller = lambda *_: False"
    assert "RuntimeError" in local.run(sabotaged(sabotage, test_signals.STALLED)).stderr


@pytest.mark.skipif(tf.__version__ < "2.19", reason="2.16 runs no Python code while it looks the types up")
def test_a_handler_hangs_in_the_first_conversion_of_a_tensor_without_the_workaround(local):
    assert (
        local.run(sabotaged(skipping("numpy_warmup"), test_signals.IN_THE_FIRST_CONVERSION), deadline=4).code == "hang"
    )


def test_a_signal_inside_the_plugin_arrives_after_the_write(local):
    assert local.run(SIGNAL_IN_A_WRITE).expect() == {"size": 4}


def test_threads_that_are_still_reading_are_not_ended_by_a_slow_teardown(local):
    assert local.run(THREAD_AT_TEARDOWN).expect() == {"ended": 0}


def test_nothing_changes_until_a_scheme_is_registered(local):
    program = """
        import _signal, weakref
        import tffs.abi
        from tensorflow.python.data.ops.iterator_ops import OwnedIterator

        def state():
            patched = _signal.signal, _signal.getsignal, getattr(OwnedIterator, "__del__", None)
            return patched, list(gc.callbacks), atexit._ncallbacks(), sys.gettrace(), threading.active_count()

        before = state()
        tffs.abi.Tables(object())
        untouched = state() == before and type(_signal.signal) is type(len) and not hasattr(OwnedIterator, "__del__")
        register()
        finish(untouched=untouched, changed=state() != before)
    """
    assert local.run(program).expect() == {"untouched": True, "changed": True}


def test_a_private_detail_that_has_changed_gives_one_warning_that_names_the_lost_guarantee(local):
    program = """
        from tensorflow.python.data.ops import iterator_ops
        iterator_ops.OwnedIterator.__del__ = lambda self: None
        register()
        tffs.register("second", "memory")
        tf.io.write_file(f"{ROOT}/text", "text")
        finish()
    """
    run = local.run(program)
    run.expect(quiet=False)
    assert run.stderr.count("can no longer guarantee") == 1
    assert "an exception in a dataset loop" in run.stderr and "OwnedIterator has a __del__" in run.stderr
    assert run.read("text") == b"text"


def test_signals_are_deferred_when_another_thread_registers(local):
    program = """
        real = register

        def register(*arguments):
            thread = threading.Thread(target=real, args=arguments)
            thread.start()
            thread.join()
    """
    assert local.run(textwrap.dedent(program) + textwrap.dedent(SIGNAL_IN_A_WRITE)).expect() == {"size": 4}


def test_handlers_look_and_work_as_before_for_signal_and_asyncio(local):
    program = """
        import asyncio
        register(Hooked(lambda method, path: method == "write" and signal.raise_signal(signal.SIGUSR1)))
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
        assert signal.signal(signal.SIGTERM, print) is signal.SIG_DFL
        assert signal.signal(signal.SIGTERM, signal.SIG_IGN) is print

        async def main():
            seen, arrived = [], asyncio.Event()
            asyncio.get_running_loop().add_signal_handler(signal.SIGUSR1, lambda: (seen.append(1), arrived.set()))
            tf.io.write_file(f"{ROOT}/data", "text")
            await arrived.wait()
            await asyncio.sleep(0.1)
            return len(seen)

        finish(seen=asyncio.run(main()))
    """
    assert local.run(program).expect() == {"seen": 1}


@pytest.mark.parametrize("tool", ["coverage", "debugger"])
def test_coverage_and_debuggers_see_the_plugin_and_go_on_after_an_interrupt(local, tool):
    program = """
        import bdb, coverage

        def hook(method, path):
            if method == "write":
                signal.raise_signal(signal.SIGINT)
                raise PermissionError

        def after():
            return None

        class Stepper(bdb.Bdb):
            def user_line(self, frame):
                if frame.f_code.co_filename == __file__:
                    lines.add(frame.f_lineno)

        register(Hooked(hook))
        tf.io.write_file(f"{NATIVE}/warm", "")
        lines, measure = set(), coverage.Coverage(data_file=None, include=[__file__], config_file=False)

        def work():
            try:
                with GFile(f"{ROOT}/data", "w") as file:
                    file.write("text")
            except KeyboardInterrupt:
                after()

        if TOOL == "coverage":
            measure.start()
            work()
            measure.stop()
            lines = set(measure.get_data().lines(__file__))
        else:
            Stepper().runcall(work)
        finish(seen=[function.__code__.co_firstlineno + 1 in lines for function in (hook, after)])
    """
    assert local.run(program, TOOL=tool).expect(quiet=False) == {"seen": [True, True]}
