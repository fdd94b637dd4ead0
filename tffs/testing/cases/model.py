"""Random sequences of operations, against a reference model."""

import importlib.util

from tffs.schemes import extras
from tffs.testing.spec.catalog import case
from tffs.testing.spec.outcomes import UnseenError
from tffs.testing.spec.rules import MODEL
from tffs.testing.spec.sandbox import Sandbox


@case(MODEL)
def random_operations_agree_with_a_reference_model(fs: Sandbox) -> None:
    if not importlib.util.find_spec("hypothesis"):
        raise UnseenError(f"needs Hypothesis; {extras.remedy('testing')}")
    from tffs.testing.spec import state_machine

    state_machine.explore(fs, sequences=12 if fs.traits.remote else 40, seed=0)
