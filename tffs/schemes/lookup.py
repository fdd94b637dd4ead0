"""Finding what serves a URI, for code that uses a scheme without TensorFlow."""

from tffs.core import paths
from tffs.errors import RegistrationError
from tffs.schemes import available, registry


def binding_of(uri: str) -> registry.Binding:
    """The binding of a URI's scheme: the registered one, or else the built-in, installed or configured one.

    It imports no TensorFlow and registers nothing. A scheme that is found before it is registered keeps its binding,
    and so its plugin, when `tffs.auto` registers it later.
    """
    scheme = paths.scheme_of(uri)
    if binding := registry.bindings.get(scheme):
        return binding
    if scheme in registry.tables:
        raise RegistrationError(f"{scheme}:// was unregistered; call tffs.register to bind it again")
    if binding := available.used_early.get(scheme):
        return binding
    known = available.known()
    if scheme not in known:
        names = ", ".join(sorted(known.keys() | registry.bindings.keys()))
        raise RegistrationError(
            f"nothing provides {scheme}://; register it, or name it in the file TFFS_CONFIG. The schemes are {names}"
        )
    registry.configure_process()
    return available.used_early.setdefault(scheme, known[scheme])
