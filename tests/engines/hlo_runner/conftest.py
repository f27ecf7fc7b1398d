import pytest

from tests.engines.hlo_runner.runners import stand_in


@pytest.fixture
def runner(tmp_path):
    return stand_in(tmp_path)
