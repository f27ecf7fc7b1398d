"""A folder of wheels, from a build of jax or jaxlib, in place of a release."""

import hashlib
import re
from pathlib import Path

from packaging.utils import InvalidWheelFilename, parse_wheel_filename

from xla_bench.system.errors import InputError


def names_a_folder(version: str) -> bool:
    """A folder that happens to have a release's name does not take its place: ./0.11.0 names that."""
    is_release = re.fullmatch(r"latest|nightly|v?\d[\w.]*", version, re.IGNORECASE)
    return "/" in version or (bool(version) and not is_release and Path(version).is_dir())


def wheels_key(folder: Path) -> str:
    """Changes when a wheel is rebuilt."""
    wheels = sorted(folder.resolve().glob("*.whl"))
    if not any(wheel.name.startswith("jax") for wheel in wheels):
        raise InputError(f"{folder} holds no wheel of jax or jaxlib.", "Name the dist/ folder of a jax build.")
    stamps = [(str(wheel), wheel.stat().st_size, wheel.stat().st_mtime_ns) for wheel in wheels]
    return "wheels-" + hashlib.sha256(repr(stamps).encode()).hexdigest()[:12]


def wheels_for(folder: Path, python: str) -> list[str]:
    """Empty if some package there has no wheel for this Python."""
    names, fitting = set(), dict[str, Path]()
    for wheel in sorted(folder.resolve().glob("*.whl")):
        try:
            name, _, _, tags = parse_wheel_filename(wheel.name)
        except InvalidWheelFilename:
            raise InputError(
                f"{wheel} does not have a wheel's name.", "Give it the name that it was built with."
            ) from None
        names.add(name)
        if any(tag.abi in ("none", "abi3", "cp" + python.replace(".", "")) for tag in tags):
            if name in fitting:
                raise InputError(f"{folder} holds both {fitting[name].name} and {wheel.name}.", "Keep one of them.")
            fitting[name] = wheel
    if names != set(fitting):
        return []
    return [f"{name} @ {wheel.as_uri()}" for name, wheel in fitting.items()]
