"""The saved configuration: which XLA to build, and for what."""

import dataclasses
import hashlib
import json
from pathlib import Path

from xla_bench.system.errors import InputError
from xla_bench.system.files import decode_text, read_input, replacing, write_whole
from xla_bench.system.paths import configuration_folder
from xla_bench.toolchain import bazelrc
from xla_bench.toolchain.older_checkouts import with_missing_configs, without_added_configs

_FILE_NAME = "xla_configure.json"
_MAX_BYTES = 1_000_000


@dataclasses.dataclass(frozen=True, kw_only=True)
class Configuration:
    backend: str  # cpu, cuda or rocm
    repository: str  # a URL, or the path of a checkout
    ref: str | None  # None: build the checkout as it stands, with its local changes
    rc: str  # the text of xla_configure.bazelrc

    @property
    def checkout(self) -> Path | None:
        """The user's own checkout, when that is what gets built."""
        return None if self.ref else Path(self.repository)

    @property
    def rc_path(self) -> Path:
        is_work_tree = self.checkout or (Path(self.repository).is_absolute() and is_xla(Path(self.repository)))
        return (Path(self.repository) if is_work_tree else configuration_folder()) / bazelrc.CONFIGURED_RC

    @property
    def id(self) -> str:
        return digest(self.repository, self.ref or "", self.rc)


def saved_configuration() -> Configuration | None:
    """Reads the rc file again, because people edit it and XLA's own configure.py writes it too."""
    path = configuration_folder() / _FILE_NAME
    if not path.exists():
        return None
    try:
        fields = json.loads(decode_text(read_input(path, _MAX_BYTES)))
        saved = Configuration(**{field.name: fields[field.name] for field in dataclasses.fields(Configuration)})
        if not all(isinstance(value, str) for value in (saved.backend, saved.repository, saved.ref or "", saved.rc)):
            raise TypeError
    except (ValueError, TypeError, KeyError, RecursionError):
        raise InputError(f"{path} is damaged.", "Delete it, or write it again with: xla-bench configure") from None
    rc = without_added_configs(bazelrc.read_text(saved.rc_path))
    if not rc or rc == saved.rc:
        return saved
    return dataclasses.replace(saved, rc=rc, backend=_backend_of(rc))


def require_configuration() -> Configuration:
    if configuration := saved_configuration():
        return configuration
    raise InputError(
        "XLA has not been configured.",
        "First run: xla-bench configure --backend=CPU (or CUDA or ROCM), with --xla_dir=DIR for your own checkout.",
    )


def save(configuration: Configuration) -> None:
    # Nested, so that if either file cannot be written, neither changes.
    with replacing(configuration_folder() / _FILE_NAME) as scratch:
        scratch.write_text(json.dumps(dataclasses.asdict(configuration), indent=2) + "\n")
        write_whole(configuration.rc_path, with_missing_configs(configuration.rc, configuration.rc_path.parent))


def is_xla(folder: Path) -> bool:
    has_workspace = any((folder / name).is_file() for name in ("WORKSPACE", "WORKSPACE.bazel", "MODULE.bazel"))
    return has_workspace and (folder / "xla").is_dir()


def digest(*parts: str) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:12]


def _backend_of(rc: str) -> str:
    configs = bazelrc.values_of(bazelrc.build_flags(bazelrc.parse(rc)), "--config")
    return next((backend for backend in ("cuda", "rocm") if any(backend in name for name in configs)), "cpu")
