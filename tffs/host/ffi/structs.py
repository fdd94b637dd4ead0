"""The ctypes mirror of TensorFlow's `filesystem_interface.h`.

Pointers are `c_void_p` throughout, so that a callback gets plain integers and no wrapper objects.
"""

from ctypes import CFUNCTYPE, Structure, c_bool, c_char_p, c_int, c_int64, c_size_t, c_uint64, c_void_p

_Handle = _Status = _Out = c_void_p

_Cleanup = CFUNCTYPE(None, _Handle)
_OnHandle = CFUNCTYPE(None, _Handle, _Status)
_OnPath = CFUNCTYPE(None, _Handle, c_char_p, _Status)
_OnPathWithResult = CFUNCTYPE(None, _Handle, c_char_p, _Out, _Status)
_OnTwoPaths = CFUNCTYPE(None, _Handle, c_char_p, c_char_p, _Status)
_Listing = CFUNCTYPE(c_int, _Handle, c_char_p, _Out, _Status)


class TF_FileStatistics(Structure):
    _fields_ = (("length", c_int64), ("mtime_nsec", c_int64), ("is_directory", c_bool))


class TF_RandomAccessFileOps(Structure):
    _fields_ = (
        ("cleanup", _Cleanup),
        ("read", CFUNCTYPE(c_int64, _Handle, c_uint64, c_size_t, _Out, _Status)),
    )


class TF_WritableFileOps(Structure):
    _fields_ = (
        ("cleanup", _Cleanup),
        ("append", CFUNCTYPE(None, _Handle, c_void_p, c_size_t, _Status)),
        ("tell", CFUNCTYPE(c_int64, _Handle, _Status)),
        ("flush", _OnHandle),
        ("sync", _OnHandle),
        ("close", _OnHandle),
    )


class TF_ReadOnlyMemoryRegionOps(Structure):
    _fields_ = (
        ("cleanup", _Cleanup),
        ("data", CFUNCTYPE(c_void_p, _Handle)),
        ("length", CFUNCTYPE(c_uint64, _Handle)),
    )


class TF_FilesystemOps(Structure):
    """The first 22 slots. Later ones moved between releases without a new ABI number, and Python cannot reach them."""

    _fields_ = (
        ("init", _OnHandle),
        ("cleanup", _Cleanup),
        ("new_random_access_file", _OnPathWithResult),
        ("new_writable_file", _OnPathWithResult),
        ("new_appendable_file", _OnPathWithResult),
        ("new_read_only_memory_region_from_file", _OnPathWithResult),
        ("create_dir", _OnPath),
        ("recursively_create_dir", _OnPath),
        ("delete_file", _OnPath),
        ("delete_dir", _OnPath),
        ("delete_recursively", CFUNCTYPE(None, _Handle, c_char_p, _Out, _Out, _Status)),
        ("rename_file", _OnTwoPaths),
        ("copy_file", _OnTwoPaths),
        ("path_exists", _OnPath),
        ("paths_exist", CFUNCTYPE(c_bool, _Handle, c_void_p, c_int, _Out)),
        ("stat", _OnPathWithResult),
        ("is_directory", CFUNCTYPE(c_bool, _Handle, c_char_p, _Status)),
        ("get_file_size", CFUNCTYPE(c_int64, _Handle, c_char_p, _Status)),
        ("translate_name", CFUNCTYPE(c_void_p, _Handle, c_char_p)),
        ("get_children", _Listing),
        ("get_matching_paths", _Listing),
        ("flush_caches", _Cleanup),
    )


TABLES = ("filesystem", "random_access_file", "writable_file", "read_only_memory_region")


class TF_FilesystemPluginOps(Structure):
    _fields_ = (
        ("scheme", c_void_p),
        *(
            (f"{table}_ops{suffix}", kind)
            for table in TABLES
            for suffix, kind in (("_abi", c_int), ("_api", c_int), ("_size", c_size_t), ("", c_void_p))
        ),
    )


class TF_FilesystemPluginInfo(Structure):
    _fields_ = (
        ("num_schemes", c_size_t),
        ("ops", c_void_p),
        ("plugin_memory_allocate", c_void_p),
        ("plugin_memory_free", c_void_p),
    )


TF_InitPlugin = CFUNCTYPE(None, c_void_p)
