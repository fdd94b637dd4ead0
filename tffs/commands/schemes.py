"""`tffs schemes`: what `tffs.auto` would register. It does not import TensorFlow."""

import argparse
import json
from dataclasses import asdict, dataclass, field

from tffs.base import Filesystem, ObjectStore
from tffs.commands.secrets import Secrets, other_output_diverted
from tffs.core.calls.layer import unwrap
from tffs.core.operations import Operations, abilities
from tffs.errors import CommandError, RegistrationError, cause_of
from tffs.schemes import available
from tffs.schemes.registry import Binding


@dataclass
class Scheme:
    scheme: str
    origin: str
    plugin: str | None = None
    abilities: list[str] = field(default_factory=list)
    problem: str | None = None


def run(arguments: argparse.Namespace) -> int:
    secrets = Secrets()
    try:
        with other_output_diverted():
            schemes = [describe(binding, secrets) for _, binding in sorted(available.available().items())]
    except RegistrationError as error:
        raise CommandError(secrets.hide(str(error))) from error
    if arguments.json:
        print(json.dumps({"schemes": [asdict(scheme) for scheme in schemes]}, indent=2))
        return 0
    rows = [("SCHEME", "FROM", "CAN")]
    for scheme in schemes:
        can = f"nothing: {scheme.problem}" if scheme.problem else " ".join(scheme.abilities)
        rows.append((f"{scheme.scheme}://", scheme.origin, can))
    widths = [max(len(row[column]) for row in rows) for column in (0, 1)]
    for name, origin, can in rows:
        print(f"{name:{widths[0]}}  {origin:{widths[1]}}  {can}")
    return 0


def describe(binding: Binding, secrets: Secrets) -> Scheme:
    """Describe a scheme. Its plugin is built, and so may connect, only if its class cannot be known otherwise."""
    operations = binding.operations
    assert isinstance(operations, Operations)
    try:
        factory = operations.find_factory()
        secrets.learn(factory)
        kind = getattr(factory, "func", factory)
        plugin = (
            kind if isinstance(kind, type) and issubclass(kind, Filesystem | ObjectStore) else operations.store.plugin
        )
    except Exception as error:
        return Scheme(binding.scheme, binding.origin, problem=secrets.hide(cause_of(error)))
    can = [ability for ability, lacking in abilities(plugin).items() if not lacking]
    if operations.policy.read_only:
        can = [ability for ability in can if ability in ("read", "list")]
    kind = plugin if isinstance(plugin, type) else type(unwrap(plugin))
    return Scheme(binding.scheme, binding.origin, f"{kind.__module__}:{kind.__qualname__}", can)
