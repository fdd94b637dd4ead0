"""A user with rights on `team/*` alone can do everything inside that folder, and with the folder itself."""

import pytest

from tests.support.schemes import fails, operations_of, write
from tests.testing.sound_plugins import Bare, Cloud, entry
from tffs import Code, StatusError


def confined(kind, beside=Code.PERMISSION_DENIED, hides_absence=False, unreadable=()):
    """`beside` is the answer outside the folder. S3 can also answer 403 for a missing key inside it."""

    def check(name):
        if name in unreadable or name == "team":
            raise PermissionError("denied")
        if not name.startswith("team/"):
            raise StatusError(beside, "outside the folder")

    class Confined(kind):
        def get(self, key):
            check(key)
            if hides_absence and key not in self.objects:
                raise PermissionError("denied")
            return super().get(key)

        def scan(self, prefix):
            if prefix not in unreadable:
                check(prefix)
            return super().scan(prefix)

        def put(self, key, data):
            check(key)
            return super().put(key, data)

    return Confined()


@pytest.mark.parametrize("kind", [Bare, Cloud])
@pytest.mark.parametrize("policy", [{}, {"beside": Code.UNAUTHENTICATED}, {"hides_absence": True}], ids=str)
def test_the_folder_and_all_in_it_can_be_used(kind, policy):
    operations = operations_of(store := confined(kind, **policy), retries=0)
    with fails(Code.NOT_FOUND):
        operations.stat("x://team")
    operations.recursively_create_dir("x://team/run/1")
    assert operations.stat("x://team").is_dir
    write(operations, "x://team/run/a", b"data")
    operations.rename_file("x://team/run", "x://team/old")
    assert operations.new_read_only_memory_region_from_file("x://team/old/a") == b"data"
    for action in (operations.stat, operations.new_read_only_memory_region_from_file, operations.delete_file):
        with fails(Code.NOT_FOUND):
            action("x://team/run/a")
    operations.delete_recursively("x://team")
    assert store.objects == {}


@pytest.mark.parametrize("kind", [Bare, Cloud])
def test_a_file_that_may_not_be_read_never_looks_missing(kind):
    store = confined(kind, unreadable=["team/secret"])
    store.objects.update({key: entry(b"1") for key in ("team/secret.txt", "team/secret", "other/a")})
    operations = operations_of(store, retries=0)
    for action in (operations.stat, operations.new_read_only_memory_region_from_file, operations.new_appendable_file):
        for uri in ("x://team/secret", "x://other/a", "x://other/absent"):
            with fails(Code.PERMISSION_DENIED):
                action(uri)


@pytest.mark.parametrize("kind", [Bare, Cloud])
def test_an_append_never_replaces_an_unseen_file_that_has_the_folders_name(kind):
    store = confined(kind)
    store.objects["team"] = entry(b"kept")
    with fails(Code.PERMISSION_DENIED):
        operations_of(store, retries=0).new_appendable_file("x://team")
