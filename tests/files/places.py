"""A fixture for the rules that hold on an object store and in real directories alike."""

import pytest

import tffs


@pytest.fixture(params=["objects", "directories"])
def store(request):
    """The plugin behind `lake://`, whose `fault` is called before each request."""
    return request.getfixturevalue(request.param)


@pytest.fixture
def fs(store):
    return tffs.filesystem("lake")


def held(fs):
    return {name: fs.cat_file(name) for name in fs.find("")}


def once(store, methods, containing, action):
    """Have a second writer act just before the first such request."""

    def fault(method, key):
        if method in methods and containing in key:
            store.fault = None
            action()

    store.fault = fault


def folder_with(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


def files_in(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
