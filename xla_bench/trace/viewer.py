"""Serves profiles with TensorBoard and its profile plugin."""

import contextlib
import tempfile
import urllib.parse
from collections.abc import Iterator, Sequence
from pathlib import Path

from xla_bench.installs import require_extra
from xla_bench.system.errors import XlaBenchError
from xla_bench.trace.discovery import Profile
from xla_bench.trace.log_folder import lay_out, refuse_pipes
from xla_bench.trace.xspace import open_xspace

_LOOPBACK = "127.0.0.1"


@contextlib.contextmanager
def serving(profiles: Sequence[Profile], port: int | None) -> Iterator[str]:
    """Yields the address of the profile page. The server runs in this process, so it cannot outlive it."""
    refuse_pipes(profiles)
    # TensorBoard shows an empty page for a bad file, and does not say why.
    for path in (path for profile in profiles for path in profile.files):
        with open_xspace(path):
            pass
    require_extra("tensorboard")
    # The plugin writes caches beside the traces, so it gets a folder of its own.
    with tempfile.TemporaryDirectory(prefix="xla-bench-view-", ignore_cleanup_errors=True) as folder:
        newest = lay_out(profiles, Path(folder), link=True)[-1][0]
        # The plugin's own first page shows only zeros for a profile without training steps.
        page = urllib.parse.urlencode({"run": newest.parent.name, "tag": "trace_viewer@"})
        yield f"{_launch(folder, port)}?{page}#profile"


def _launch(folder: str, port: int | None) -> str:
    from tensorboard import program
    from tensorboard.plugins.core.core_plugin import CorePluginLoader
    from xprof.profile_plugin_loader import ProfilePluginLoader

    board = program.TensorBoard(plugins=[CorePluginLoader(), ProfilePluginLoader()])
    flags = [f"--logdir={folder}", f"--host={_LOOPBACK}", "--load_fast=false"]
    board.configure(["tensorboard", *flags, *([] if port is None else [f"--port={port}"])])
    try:
        return str(board.launch())
    except (program.TensorBoardServerException, OSError) as error:
        raise XlaBenchError(
            f"{getattr(error, 'msg', error)}.", "Choose another with --port, or any with --port=0."
        ) from None
