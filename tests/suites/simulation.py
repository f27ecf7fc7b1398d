"""Jobs for devices that are not there, for the scheduler's tests and its benchmark."""

from xla_bench.jobs.job import Job, Runtime
from xla_bench.programs.program import Program
from xla_bench.suites.plan import PlannedJob
from xla_bench.suites.pools import Pool, Slot
from xla_bench.suites.prepared import PreparedJob
from xla_bench.suites.settings import Settings


def simulated_jobs(demands, device_count):
    pool = Pool("simulated", tuple(Slot(f"gpu {n}", (f"simulated-{n}",), n) for n in range(device_count)))
    jobs = []
    for demand in demands:
        program = Program(demand.id, "hlo", b"", demand.id)
        planned = PlannedJob(demand.id, demand.id, {}, {}, "default", program, Settings({}))
        jobs.append(PreparedJob(planned, Job(program, Runtime(backend="cuda")), "", pool, demand.devices))
    return jobs
