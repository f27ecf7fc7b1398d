import errno
import fcntl
import subprocess
import sys

import pytest

from xla_bench.system.locks import acquire

HOLDER = "import fcntl, sys; f = open(sys.argv[1], 'a'); fcntl.flock(f, fcntl.LOCK_EX); print(flush=True); input()"


def test_a_lock_is_refused_while_it_is_held_and_granted_when_its_holder_is_killed(tmp_path):
    command = [sys.executable, "-IS", "-c", HOLDER, tmp_path / "lock"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        with pytest.raises(BlockingIOError):
            acquire(tmp_path / "lock", timeout=0.1, best_effort=True)
        acquire(tmp_path / "lock", on_wait=holder.kill, timeout=60).close()


def test_a_lock_for_any_user_is_readable_by_all_and_follows_no_link(tmp_path):
    with acquire(tmp_path / "lock", any_user=True), pytest.raises(BlockingIOError):
        acquire(tmp_path / "lock", any_user=True, timeout=0)
    assert (tmp_path / "lock").stat().st_mode & 0o777 == 0o444
    (tmp_path / "link").symlink_to("lock")
    with pytest.raises(OSError, match="link"):
        acquire(tmp_path / "link", any_user=True)


def test_only_best_effort_goes_on_where_the_file_system_has_no_locks(tmp_path, monkeypatch):
    def unsupported(*_):
        raise OSError(errno.ENOSYS, "not implemented")

    monkeypatch.setattr(fcntl, "flock", unsupported)
    acquire(tmp_path / "lock", best_effort=True).close()
    with pytest.raises(OSError, match="not implemented"):
        acquire(tmp_path / "lock")
