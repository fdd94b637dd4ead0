"""Making TensorFlow look up NumPy's types before a signal handler can interrupt it.

The first `Tensor.numpy()` in a process does that under a lock, and runs Python code meanwhile. A handler that fell
there and saved a checkpoint would wait for that lock for ever, on native files too. Converting a tensor of our own
would fix TensorFlow's devices and threads before the program has set them, so the C++ function is called instead.
"""

import ctypes

from tffs.host.ffi import guard, internals

_GET_NUMPY_DTYPES = "_ZN3tsl9ml_dtypes14GetNumpyDtypesEv"


def install() -> None:
    library = ctypes.PyDLL(internals.of_tensorflow("_pywrap_tfe", "__file__"))
    internals.expect(hasattr(library, _GET_NUMPY_DTYPES), "TensorFlow has no GetNumpyDtypes")

    def look_up() -> guard.Receipt:
        library[_GET_NUMPY_DTYPES]()
        return guard.Receipt()

    guard.count_as_callback(look_up)
    look_up()
