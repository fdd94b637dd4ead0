"""Random sequences of operations, against a reference model."""

import importlib.util

from tffs.testing.catalog import case
from tffs.testing.outcomes import UnseenError
from tffs.testing.rules import MODEL
from tffs.testing.storage import Storage


@case(MODEL)
def random_operations_agree_with_a_reference_model(fs: Storage) -> None:
    if not importlib.util.find_spec("hypothesis"):
        raise UnseenError("needs Hypothesis: pip install 'tffs-sdk[testing]'")
    from tffs.testing import machine

    machine.explore(fs, sequences=12 if fs.traits.remote else 40, seed=0)
