"""From what the user calls a model to its shape and its weights."""

import difflib
from pathlib import Path

import msgspec

from xla_bench.installs import require_extra
from xla_bench.models.architecture import Architecture
from xla_bench.system.errors import InputError
from xla_bench.system.files import decode_text, read_input
from xla_bench.workloads.llama import catalog, hub
from xla_bench.workloads.llama.architecture import read_architecture

MAX_INDEX_BYTES = 20_000_000

_CONFIG, _WHOLE, _INDEX = "config.json", "model.safetensors", "model.safetensors.index.json"
_FLOAT_TYPES = ("F64", "F32", "F16", "BF16")


class Source(msgspec.Struct, frozen=True, kw_only=True):
    """Its weights are in a folder, or on the hub, or else random."""

    name: str
    architecture: Architecture
    folder: str | None = None
    model_id: str | None = None

    @property
    def weights(self) -> str:
        return f"weights of {self.model_id or self.name}" if self.folder or self.model_id else "random weights"


class _Index(msgspec.Struct):
    weight_map: dict[str, str]


def find_source(model: str, random_weights: bool | None, token: str | None = None) -> Source:
    """Fetches at most a config. A built-in name comes before a folder of that name, which ./NAME gives."""
    if key := catalog.short_name(model):
        if random_weights is False:
            raise InputError(f"{model} is only a shape, with no weights.", "Name a Hugging Face id or a folder.")
        return Source(name=key, architecture=catalog.SHAPES[key])
    path = Path(model).expanduser()
    if model and path.exists():
        folder = (path if path.is_dir() else path.parent).resolve()
        config = path if path.suffix == ".json" and path.is_file() and path.name != _INDEX else folder / _CONFIG
        architecture = read_architecture(config)
        return Source(name=_name_of(folder), architecture=architecture, folder=None if random_weights else str(folder))
    if "/" not in model:
        nearest = difflib.get_close_matches(model.lower(), catalog.SHAPES, n=1)
        raise InputError(
            f"there is no model {model!r}" + (f" (did you mean {nearest[0]}?)." if nearest else "."),
            f"Name a folder, a Hugging Face id such as meta-llama/Llama-3.1-8B, or one of {', '.join(catalog.SHAPES)}.",
        )
    shape = catalog.shape_of_id(model)
    if shape is None:
        fetched = hub.download(model, _CONFIG, token)
        if fetched is None:
            raise InputError(f"{model} has no {_CONFIG}.", "Name a model in the format of transformers.")
        shape = read_architecture(fetched)
    return Source(name=model.rpartition("/")[2], architecture=shape, model_id=None if random_weights else model)


def weight_files(source: Source, token: str | None = None) -> list[str]:
    """Fetched if need be, and checked against the shape. Random weights have none."""
    if not (place := source.folder or source.model_id):
        return []

    def find(name: str) -> Path | None:
        if source.model_id:
            return hub.download(source.model_id, name, token)
        return Path(place, name) if Path(place, name).is_file() else None

    files = []
    whole = find(_WHOLE)
    for name in _shard_names(index) if not whole and (index := find(_INDEX)) else [_WHOLE]:
        if (file := whole or find(name)) is None:
            raise InputError(f"{place} has no {name}.", "Save the model as safetensors, or use --random_weights.")
        files.append(file)
    _check_tensors(place, files, source.architecture)
    return [str(file) for file in files]


def _name_of(folder: Path) -> str:
    # A snapshot in Hugging Face's cache is named for its commit.
    return folder.parent.parent.name.rpartition("--")[2] if folder.parent.name == "snapshots" else folder.name


def _shard_names(index: Path) -> list[str]:
    try:
        names = msgspec.json.decode(decode_text(read_input(index, MAX_INDEX_BYTES)), type=_Index).weight_map.values()
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"{index} is not an index of weights: {error}.", "Copy or download it again.") from None
    return sorted(set(names))


def _check_tensors(place: str, files: list[Path], architecture: Architecture) -> None:
    require_extra("llama")
    import safetensors

    found: dict[str, tuple[tuple[int, ...], str]] = {}
    for file in files:
        try:
            with safetensors.safe_open(file, "numpy") as opened:
                slices = {name: opened.get_slice(name) for name in opened.keys()}  # noqa: SIM118
                found |= {name: (tuple(each.get_shape()), each.get_dtype()) for name, each in slices.items()}
        except (safetensors.SafetensorError, OSError) as error:
            remedy = "Copy or download it again. In a git clone: git lfs pull"
            raise InputError(f"{file} is not a whole safetensors file: {error}.", remedy) from None
    remedy = f"Use unquantized weights that match {_CONFIG}, or --random_weights. --quantize quantizes them on loading."
    for name, expected in architecture.tensors().items():
        if not (tensor := found.get(name) or found.get(name.removeprefix("model."))):
            raise InputError(f"the weights in {place} lack {name}.", remedy)
        shape, dtype = tensor
        if shape != expected or dtype not in _FLOAT_TYPES:
            raise InputError(f"{name} in {place} is {dtype}{list(shape)}, not floats of {list(expected)}.", remedy)
