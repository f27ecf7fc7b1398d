"""A job: a program, with everything that decides how it is run."""

import dataclasses
from collections.abc import Callable, Mapping
from pathlib import Path

from xla_bench.devices.targets import Target
from xla_bench.jobs.choices import DEFAULT_ARGUMENT_MODE, DEFAULT_TIME_BUDGET, DEFAULT_TIMEOUT
from xla_bench.programs.program import Program
from xla_bench.results.folder import unique_stem
from xla_bench.results.model import Cell

Progress = Callable[[str], None]


def prefixed(progress: Progress, subject: str) -> Progress:
    return (lambda step: progress(f"{subject}: {step}")) if subject else progress


@dataclasses.dataclass(frozen=True)
class Ranks:
    """This process's place among those that run one module together."""

    task_id: int
    num_nodes: int
    address: str | None = None  # of task 0; None leaves it to mpirun or srun


@dataclasses.dataclass(frozen=True)
class Runtime:
    """What runs the program."""

    engine: str = "embedded"
    backend: str = "auto"
    python: Path | None = None  # this interpreter, unless given
    hlo_runner: Path | None = None
    xla_flags: tuple[str, ...] = ()  # added to XLA_FLAGS
    launcher: tuple[str, ...] = ()
    environment: Mapping[str, str] = dataclasses.field(default_factory=dict)  # added to ours
    imports: tuple[str, ...] = ()
    verbose: bool = False
    runner_flags: tuple[str, ...] = ()  # hlo_runner_main's own, such as --while_execution_count=3
    devices: tuple[int, ...] | None = None  # positions among the GPUs or TPU chips that the user lets us see
    ranks: Ranks | None = None


@dataclasses.dataclass(frozen=True)
class Provider:
    """`function(devices, **options)`, in a module of models/, returns the flat arguments as jax arrays."""

    module: str
    function: str
    options: Mapping[str, object]  # plain JSON


@dataclasses.dataclass(frozen=True)
class Arguments:
    mode: str | None = None  # None prefers a snapshot's recorded arguments to made-up ones
    seed: int = 0
    inputs: Path | None = None
    provider: Provider | None = None

    @property
    def made_up_mode(self) -> str:
        return self.mode or DEFAULT_ARGUMENT_MODE


@dataclasses.dataclass(frozen=True)
class Sampling:
    num_repeats: int | None = None  # None samples until the median is known well
    time_budget: float = DEFAULT_TIME_BUDGET  # for each process
    processes: int = 1


@dataclasses.dataclass(frozen=True)
class Job:
    program: Program
    runtime: Runtime = Runtime()
    arguments: Arguments = Arguments()
    sampling: Sampling = Sampling()
    params: Mapping[str, Cell] = dataclasses.field(default_factory=dict)
    timeout: float = DEFAULT_TIMEOUT
    profile: bool = True
    dump_outputs: Path | None = None
    cold_cache: bool = False
    compile_only: bool = False
    target: Target | None = None  # with `compile_only`: a device that need not be here
    keep_executable: bool = False
    # None leaves these to the module.
    num_replicas: int | None = None
    num_partitions: int | None = None
    backend_only: bool | None = None

    @property
    def id(self) -> str:
        cell = ",".join(f"{key}={value}" for key, value in sorted(self.params.items()))
        return f"{self.program.name}[{cell}]" if cell else self.program.name


@dataclasses.dataclass(frozen=True)
class JobFiles:
    """Where a job's files go in a result's folder."""

    result_folder: Path
    stem: str

    @classmethod
    def of(cls, job: Job, result_folder: Path) -> "JobFiles":
        return cls(result_folder.absolute(), unique_stem(job.id))

    @property
    def folder(self) -> Path:
        return self.result_folder / "benchmarks" / self.stem

    @property
    def log(self) -> Path:
        return self.folder / "engine.log"

    @property
    def optimized_hlo(self) -> Path:
        return self.folder / "optimized.hlo"

    @property
    def executable(self) -> Path:
        return self.folder / "executable.bin"

    @property
    def xspace(self) -> Path:
        """TensorBoard lists the folder's name as a run."""
        return self.result_folder / "plugins" / "profile" / self.stem / "host.xplane.pb"

    def module(self, program: Program) -> Path:
        return self.folder / f"module{program.suffix}"

    def artifacts(self, **paths: Path) -> dict[str, str]:
        """Those of the files that exist, as a result records them."""
        return {name: path.relative_to(self.result_folder).as_posix() for name, path in paths.items() if path.exists()}
