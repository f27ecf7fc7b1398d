import gzip
import os

from tests.trace.examples import step_module, training_trace
from tests.trace.xspaces import field
from xla_bench.trace.discovery import find_profiles


def found(folder):
    return {profile.name: [path.name for path in profile.files] for profile in find_profiles([folder])}


def test_a_trace_in_a_folder_is_found_by_its_content(tmp_path):
    whole = training_trace().write(tmp_path / "deep" / "download").read_bytes()
    (tmp_path / "step.bin.gz").write_bytes(gzip.compress(whole))
    others = {
        "notes.txt": b"\n\x12/host:CPU",
        "module.pb": field(1, step_module()),
        "empty": b"",
        "bad.gz": b"\x1f\x8b?",
    }
    others["graph.pb"] = field(1, field(1, b"node") + field(2, b"MatMul") + field(4, b"/device:GPU:0"))
    for name, content in others.items():
        (tmp_path / name).write_bytes(content)
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "dangling").symlink_to("nowhere")
    assert found(tmp_path) == {"step.bin": ["step.bin.gz"], "download": ["download"]}


def test_a_copy_beside_a_sessions_trace_is_not_another_host(tmp_path):
    session = tmp_path / "plugins" / "profile" / "first"
    for name in ("a.xplane.pb", "a.xplane.pb.bak", "kept", ".a.partial"):
        training_trace().write(session / name)
    assert found(tmp_path) == {"first": ["a.xplane.pb"], "kept": ["kept"]}
