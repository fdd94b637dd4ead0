"""Applying the patches when TensorFlow gets its first scheme from tffs."""

from tffs.integrations import checkpoints, epath, gfile, local_copies, patching, saved_model, stray_folders, tensorboard
from tffs.integrations.keras import legacy, orbax, saving
from tffs.schemes import registry

_PATCH_MODULES = (
    gfile,
    checkpoints,
    saved_model,
    local_copies,
    saving,
    legacy,
    orbax,
    tensorboard,
    epath,
    stray_folders,
)
"""Importing each adds its patches to `patching.patches`. None of them imports the library that it patches."""


def serve(schemes: list[str]) -> None:
    """Extend the patches to schemes that TensorFlow has just been given."""
    if not registry.wants_patches():
        return
    is_first = not patching.schemes
    patching.schemes.update(schemes)
    epath.teach(schemes)
    if is_first:
        stray_folders.watch()
        patching.apply_on_import()
