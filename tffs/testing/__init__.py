"""The compliance suite, which judges any scheme. Run it with `tffs check`, or from pytest with `suite`."""

import os
from collections.abc import Callable, Iterable, Mapping

__all__ = ["suite"]


def suite(
    *uris: str,
    fixture: str | None = None,
    plugin: Callable[..., object] | None = None,
    options: Mapping[str, object] | None = None,
    driver: str | None = None,
    imports: Iterable[str | os.PathLike[str]] = (),
    libraries: Iterable[str | os.PathLike[str]] = (),
    timeout: float | None = None,
    known_failures: str | os.PathLike[str] | None = None,
    stop_store: str | None = None,
    start_store: str | None = None,
    reference: str | os.PathLike[str] | None = None,
    listing_size: int | None = None,
) -> Callable[..., None]:
    """A pytest test that runs every case on each URI. Assign it to a name that starts with `test_`.

    The cases run in a process of their own, which has this one's environment and `sys.path`. There, `plugin`, a class
    or factory at the top of a module, is registered under the URI's scheme and is given `options`, which must be JSON
    values. `fixture`, instead of URIs, names a fixture of module or session scope that gives one. The other keywords
    mean what the options of `tffs check` do.
    """
    from tffs.testing import pytest_suite
    from tffs.testing.run.settings import RunSettings

    settings = RunSettings.checked(driver, imports, libraries, timeout).with_commands(stop_store, start_store)
    settings = settings.with_data(reference, listing_size)
    if plugin or options:
        settings = settings.with_plugin(plugin, options or {})
    return pytest_suite.build(uris, fixture, settings, known_failures)
