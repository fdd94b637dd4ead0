"""Making TensorFlow look up NumPy's types before a signal handler can interrupt it.

The first `Tensor.numpy()` in a process does that under a lock, and runs Python code meanwhile. A handler that ran
there and saved a checkpoint would wait for that lock for ever, on native files too. Converting a tensor of our own
would start TensorFlow before the program has chosen its devices and threads, so the C++ function is called instead.
"""

import ctypes

from tffs.host.ffi import guard, internals

_GET_NUMPY_DTYPES = "_ZN3tsl9ml_dtypes14GetNumpyDtypesEv"


def install() -> None:
    library = ctypes.PyDLL(internals.of_tensorflow("_pywrap_tfe", "__file__"))
    internals.expect(hasattr(library, _GET_NUMPY_DTYPES), "TensorFlow has no GetNumpyDtypes")

    def look_up() -> guard.CallbackResult:
        library[_GET_NUMPY_DTYPES]()
        return guard.CallbackResult()

    guard.defer_signals_in(look_up)
    look_up()
