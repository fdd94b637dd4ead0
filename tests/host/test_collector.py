"""The garbage collector may free a file or a pipeline on any thread, under any lock."""

import gzip

from tests.host.records import count_whole, split
from tests.host.runs import repeated


@repeated(6, quick=2)
def test_files_freed_under_the_plugins_own_lock_are_published(backend, seeds):
    for run in backend.run_each("collector/under_the_plugins_lock", seeds):
        assert run.expect() == {"text": "text"}
        assert count_whole(gzip.decompress(run.read("zipped"))) == 1
        assert [len(data) for data in split(gzip.decompress(run.read("noise")))] == [200_000]


@repeated(4)
def test_a_file_freed_on_the_plugins_event_loop_is_published(backend, seeds):
    for run in backend.run_each("collector/on_the_event_loop", seeds):
        run.expect()
        assert run.read("text") == b"text"


@repeated(6, quick=2)
def test_a_pipeline_may_be_collected_inside_a_read_by_its_own_prefetch_thread(backend, seeds):
    for run in backend.run_each("collector/in_its_own_read", seeds):
        run.expect()


@repeated(4)
def test_a_summary_writer_can_be_created_while_a_dataset_awaits_collection(backend, seeds):
    for run in backend.run_each("collector/while_creating_a_summary", seeds):
        assert run.expect() == {"enabled": True}


@repeated(4)
def test_a_collected_object_can_close_its_reader_and_then_its_writer(backend, seeds):
    for run in backend.run_each("collector/close_in_del", seeds):
        run.expect()
        assert [run.read(str(number)) for number in range(5)] == [b"text"] * 5
