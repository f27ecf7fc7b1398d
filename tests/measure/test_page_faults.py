import json
import mmap

from xla_bench.engines.protocol import Usage
from xla_bench.measure.page_faults import page_fault_findings

NEGATE = "HloModule m{}\nENTRY e {{\n  x = f32[20000000] parameter(0)\n  ROOT y = f32[20000000] negate(x)\n}}\n"
# So that the count is the same on a machine that gives huge pages unasked.
SMALL_PAGES = "import ctypes\nctypes.CDLL(None).prctl(41, 1, 0, 0, 0)\n"


def test_the_time_is_the_kernels_share_of_the_wall_time():
    (finding,) = page_fault_findings([Usage(0.02, 0.06, 19_532)] * 5, wall_time=0.04)
    assert "19,532 page faults, and 75% of its CPU time is in the kernel: roughly 30.0 ms" in finding.message


def test_kernel_time_without_faults_or_with_too_few_ticks_is_no_finding():
    assert not page_fault_findings([Usage(0.02, 0.06, 3)] * 5, 0.04)
    assert not page_fault_findings([Usage(0.0, 0.004, 500)] * 5, 0.004)
    assert not page_fault_findings([], 1e-5)


def test_a_fresh_output_is_counted_and_the_renewal_of_a_donated_argument_is_not(xla_bench, tmp_path):
    (tmp_path / "fresh.hlo").write_text(NEGATE.format(""))
    (tmp_path / "donated.hlo").write_text(NEGATE.format(", input_output_alias={ {}: (0, {}, may-alias) }"))
    (tmp_path / "small_pages.py").write_text(SMALL_PAGES)
    flags = ["--num_repeats=8", "--time_budget=0.1", "--profile=false", "--hlo_argument_mode=use_zeros_as_input"]
    done = xla_bench("run", ".", "--backend=cpu", "--imports=small_pages.py", "--format=json", *flags)
    findings = {
        each["name"]: [finding["message"] for finding in each.get("findings", []) if finding["code"] == "page_faults"]
        for each in json.loads(done.stdout)["benchmarks"]
    }
    assert findings["donated"] == []
    faults = int(findings["fresh"][0].split()[3].replace(",", ""))
    assert abs(faults * mmap.PAGESIZE / 80e6 - 1) < 0.05


def test_an_inconclusive_ab_says_how_much_of_the_time_is_page_faults(xla_bench, tmp_path):
    (tmp_path / "fresh.hlo").write_text(NEGATE.format(""))
    (tmp_path / "small_pages.py").write_text(SMALL_PAGES)
    flags = ["--processes=1", "--num_repeats=8", "--profile=false", "--check_outputs=false", "--threshold=0.1%"]
    done = xla_bench("ab", "fresh.hlo", "--backend=cpu", "--imports=small_pages.py", "--format=json", *flags)
    (row,) = json.loads(done.stdout)["comparisons"]
    assert row["verdict"] == "inconclusive"
    assert "In head, a run takes" in row["message"]
