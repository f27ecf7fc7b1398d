import http.server
import shutil
import threading
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

from xla_bench.system.errors import InputError
from xla_bench.workloads.llama.catalog import SHAPES
from xla_bench.workloads.llama.footprint import parameter_count
from xla_bench.workloads.llama.sources import find_source, weight_files

REFERENCE = Path(__file__).parent.parent / "models" / "reference"


@pytest.mark.parametrize(
    ("model", "parameters"),
    [
        ("meta-llama/Llama-2-7b-chat-hf", 6_738_415_616),
        ("llama2-13b", 13_015_864_320),
        ("Llama_2_70B", 68_976_648_192),
        ("meta-llama/Meta-Llama-3-8B-Instruct", 8_030_261_248),
        ("meta-llama/Llama-3.1-70B", 70_553_706_496),
        ("llama-3.1-405b", 405_853_388_800),
        ("llama-3.2-1b", 1_235_814_400),
        ("llama-3.2-3b", 3_212_749_824),
    ],
)
def test_built_in_shapes_have_the_published_number_of_parameters(model, parameters):
    source = find_source(model, random_weights=True)
    assert parameter_count(source.architecture) == parameters
    assert weight_files(source) == []


def test_a_config_of_transformers_4_gives_the_built_in_shape(model_folder):
    scaling = {"rope_type": "llama3", "factor": 32.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
    folder = model_folder(
        **{"hidden_size": 2048, "intermediate_size": 8192, "num_hidden_layers": 16, "vocab_size": 128256},
        **{"num_attention_heads": 32, "num_key_value_heads": 8, "max_position_embeddings": 131072},
        **{"rms_norm_eps": 1e-5, "rope_theta": 500000, "tie_word_embeddings": True},
        rope_scaling={**scaling, "original_max_position_embeddings": 8192},
    )
    config = folder / "config.json"
    config.write_text(config.read_text().replace(",", ",\r\n"), encoding="utf-16")
    assert find_source(str(folder), True).architecture == SHAPES["llama-3.2-1b"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model_type": "gemma"}, "'gemma', not 'llama'"),
        ({"hidden_size": None}, "hidden_size"),
        ({"num_hidden_layers": 10**9}, "<= 1000"),
        ({"num_key_value_heads": 3}, "share 3 key and value heads"),
        ({"hidden_act": "gelu"}, "'gelu'"),
        ({"rope_scaling": {"type": "yarn", "factor": 4}}, "'yarn'"),
    ],
)
def test_another_architecture_is_refused_and_not_approximated(model_folder, changes, message):
    with pytest.raises(InputError, match=r"config\.json") as refusal:
        find_source(str(model_folder(**changes)), True)
    assert message in refusal.value.cause


def test_weights_that_are_absent_or_unlike_the_config_are_named(model_folder):
    folder = model_folder()
    source = find_source(str(folder), None)
    tensors = {name: np.zeros(shape, np.float16) for name, shape in source.architecture.tensors().items()}
    with pytest.raises(InputError, match=r"has no model\.safetensors"):
        weight_files(source)
    head = tensors.pop("lm_head.weight")
    for wrong, message in [(None, "lack lm_head"), (head[1:], r"F16\[99, 64\]"), (head.astype(np.int8), "is I8")]:
        safetensors.numpy.save_file(
            tensors | ({} if wrong is None else {"lm_head.weight": wrong}), folder / "model.safetensors"
        )
        with pytest.raises(InputError, match=message):
            weight_files(source)


def test_a_truncated_shard_is_named(tmp_path):
    folder = Path(shutil.copytree(REFERENCE / "llama3", tmp_path / "model"))
    shard = folder / "model-00002-of-00002.safetensors"
    shard.write_bytes(shard.read_bytes()[:-10])
    with pytest.raises(InputError, match=r"00002-of-00002\.safetensors is not a whole"):
        weight_files(find_source(str(folder), None))


@pytest.mark.parametrize(
    ("status", "code", "message"),
    [(403, "GatedRepo", "is gated"), (404, "RepoNotFound", "no such model"), (400, "", "cannot fetch config.json")],
)
def test_the_token_goes_to_the_hub_and_into_no_error(xla_bench, tmp_path, status, code, message):
    seen = []

    class Hub(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            seen.append(self.headers["Authorization"])
            self.send_response(status)
            self.send_header("X-Error-Code", code)
            self.send_header("X-Error-Message", f"refused {seen[-1]}")
            self.end_headers()

        do_GET = do_HEAD

        def log_message(self, *_):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Hub) as hub:
        threading.Thread(target=hub.serve_forever, args=(0.01,)).start()
        env = {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "HF_HOME": str(tmp_path), "HF_HUB_OFFLINE": "0"}
        env |= {"no_proxy": "127.0.0.1", "HF_HUB_DISABLE_TELEMETRY": "1"}
        try:
            done = xla_bench("llama", "--model=someone/llama", "--hf_token=hf_secret", status=None, env=env)
        finally:
            hub.shutdown()
    assert "Bearer hf_secret" in seen
    assert done.returncode and message in done.stderr
    assert "hf_secret" not in done.stdout + done.stderr
