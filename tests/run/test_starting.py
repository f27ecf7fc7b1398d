import pytest

from tests.running import ADD, QUICK

PROBE = """
import os, pathlib, jax._src.path
pathlib.Path("seen").write_text(f"{os.environ.get('PLANTED')} {jax._src.path.epath_installed}")
"""


def seen_by_worker(xla_bench, folder, *flags, probe=PROBE):
    (folder / "add.hlo").write_text(ADD)
    (folder / "probe.py").write_text(probe)
    xla_bench("run", "add.hlo", *QUICK, "--imports=probe.py", *flags)
    return (folder / "seen").read_text().split()


def test_the_worker_that_starts_before_the_flags_are_read_gives_way_to_one_that_has_them(xla_bench, tmp_path):
    assert seen_by_worker(xla_bench, tmp_path, "--environment=PLANTED=yes")[0] == "yes"


@pytest.mark.parametrize(("folder", "has_etils"), [("cache", "False"), ("gs://bucket/cache", "True")])
def test_jax_gets_etils_only_for_a_url_and_the_users_code_always(xla_bench, tmp_path, folder, has_etils):
    pytest.importorskip("etils.epath")
    flags = [f"--environment=JAX_UNUSED_DIR={folder}"]
    assert seen_by_worker(xla_bench, tmp_path, *flags, probe=f"import etils.epath\n{PROBE}")[1] == has_etils
