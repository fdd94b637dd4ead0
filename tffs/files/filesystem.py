"""`tffs.filesystem`, apart from the class that it returns, so that `import tffs` does not load fsspec."""

from typing import Any

from tffs.schemes import lookup


def filesystem(scheme: str, /) -> Any:
    """A scheme as an fsspec filesystem, with the scheme's settings, `root` and `read_only`.

    The scheme may be registered, or only built in, installed or configured. TensorFlow is not imported.
    """
    from tffs.files.view import SchemeFileSystem

    if not isinstance(scheme, str):
        raise TypeError(f"a scheme is a string such as 's3', not {type(scheme).__name__}")
    name, _, path = scheme.partition("://")
    if path:
        raise ValueError(f"tffs.filesystem takes a scheme and not a URI; pass {name!r}, and give paths to its methods")
    lookup.binding_of(f"{name}://")
    return SchemeFileSystem(scheme=name)
