"""An exception arrives unchanged, whatever is freed while it unwinds, and a plugin's own never crashes the process."""

from tests.host.runs import repeated


@repeated(5)
def test_an_exception_survives_the_freeing_of_iterators_and_files(backend, seeds):
    for run in backend.run_each("exceptions/unwinding", seeds):
        assert run.expect(quiet=False) == {"missing": []}
        assert "tffs" not in run.stderr and "Exception ignored" not in run.stderr
        assert run.read("text") == b"kept"
        assert len(run.read("one")) == 17


@repeated(3)
def test_an_exception_in_model_fit_arrives_with_its_traceback(backend, seeds):
    for run in backend.run_each("exceptions/in_model_fit", seeds):
        run.expect(1, quiet=False)
        assert run.stderr.endswith("ValueError: planted\n") and "in after_batch" in run.stderr


@repeated(5)
def test_a_plugin_may_call_gfile_or_raise_anything(backend, seeds):
    for run in backend.run_each("exceptions/raised_by_plugin", seeds):
        facts = run.expect(quiet=False)
        assert facts["calls"] > 0
        assert facts["codes"] == {
            **{name: ["UnknownError"] for name in ("BaseException", "SystemExit", "GeneratorExit", "Unprintable")},
            "MemoryError": ["ResourceExhaustedError"],
            "KeyboardInterrupt": ["CancelledError"],
        }
