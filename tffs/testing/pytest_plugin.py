"""`pytest --tffs-uri URI`. Every pytest run loads this module, so it does nothing until that option is given."""

import types
from collections.abc import Generator
from pathlib import Path

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("tffs", "the tffs compliance suite")
    group.addoption("--tffs-uri", action="append", default=[], metavar="URI", help="also run the suite on this URI")
    group.addoption("--tffs-driver", choices=("abi", "tensorflow"), help="as --driver of `tffs check`")
    group.addoption("--tffs-import", action="append", default=[], metavar="MODULE", help="as --import of `tffs check`")
    group.addoption("--tffs-load", action="append", default=[], metavar="LIBRARY", help="as --load of `tffs check`")
    group.addoption("--tffs-known-failures", metavar="FILE", help="as --known-failures of `tffs check`")
    group.addoption("--tffs-reference", metavar="FOLDER", help="as --reference of `tffs check`")
    group.addoption("--tffs-listing-size", type=int, metavar="N", help="as --listing-size of `tffs check`")


class _Suite(pytest.Module):
    """A test module that exists only in memory."""

    def _getobj(self) -> types.ModuleType:
        from tffs.testing import suite

        option = self.config.option
        module = types.ModuleType("tffs_compliance")
        module.__dict__["test_compliance"] = suite(
            *dict.fromkeys(option.tffs_uri),
            driver=option.tffs_driver,
            imports=option.tffs_import,
            libraries=option.tffs_load,
            known_failures=option.tffs_known_failures,
            reference=option.tffs_reference,
            listing_size=option.tffs_listing_size,
        )
        return module

    def funcnamefilter(self, name: str) -> bool:
        return name == "test_compliance"  # Whatever the project's `python_functions` is.


def pytest_configure(config: pytest.Config) -> None:
    if config.option.tffs_uri:
        config.pluginmanager.register(_Collection())


class _Collection:
    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_collection_modifyitems(
        self, session: pytest.Session, items: list[pytest.Item]
    ) -> Generator[None, None, None]:
        # Before the other hooks, so that -k and -m apply to these too.
        items += session.genitems(_Suite.from_parent(session, path=Path(__file__), name="tffs", nodeid="tffs"))
        return (yield)
