"""A child process reads and writes for itself, and leaves the parent's open files alone."""

import pytest

from tests.host.records import count_whole
from tests.host.runs import repeated


@repeated(15)
def test_a_forked_child_works_and_never_touches_the_parents_writers(backend, seeds):
    for run in backend.run_each("forks/with_io_in_flight", seeds):
        assert run.expect() == {"codes": [0, 3], "early": False, "by_fork": "refused", "by_multiprocessing": "refused"}
        assert (run.read("by_fork"), run.read("by_multiprocessing")) == (b"by_fork", b"by_multiprocessing")
        assert run.read("text") == b"parent again"
        assert count_whole(run.read("records"), 100_000) == 90


@pytest.mark.every_version
def test_a_spawned_child_reads_and_writes(backend):
    run = backend.run("forks/spawned_child")
    assert run.expect(quiet=False) == {"code": 0}
    assert (run.read("child"), run.read("held")) == (b"text", b"parent")


@pytest.mark.every_version
def test_an_inherited_reader_goes_on_through_the_childs_own_plugin(local):
    assert local.run("forks/inherited_reader").expect(quiet=False) == {"read": 20 << 20}


@pytest.mark.every_version
def test_a_child_that_is_forked_during_another_threads_first_use_works(local):
    assert local.run("forks/during_first_use", deadline=30).expect(quiet=False) == {"child": True, "parent": True}
