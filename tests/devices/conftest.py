import pytest


@pytest.fixture
def system(tmp_path):
    """Makes a root folder with these files of /proc and /sys."""

    def make(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")
        return tmp_path

    return make
