"""A real llama.cpp server on loopback, with a small public model."""

import contextlib
import json
import re
import socket
import subprocess
import time
import urllib.request
from pathlib import Path

from filelock import FileLock

from support.conda import conda_programs

SOURCE = "HuggingFaceTB/SmolLM2-135M-Instruct"
NAME = "smol"
_WITHOUT_PROXY = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class LlamaServer:
    def __init__(self, port):
        self.url = f"http://127.0.0.1:{port}"

    def get(self, path):
        with _WITHOUT_PROXY.open(self.url + path, timeout=60) as response:
            return response.read().decode()

    def counted_tokens(self):
        """The tokens that it has read and written, by its own counters."""
        counters = dict(re.findall(r"(?m)^llamacpp:(\w+) (\S+)", self.get("/metrics")))
        return int(counters["prompt_tokens_total"]), int(counters["tokens_predicted_total"])


@contextlib.contextmanager
def llama_server(kept, context):
    program = conda_programs(kept, "llama", "llama.cpp * cpu*") / "llama-server"
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    options = f"--alias {NAME} --host 127.0.0.1 --port {port} --ctx-size {context} --predict 16"
    options += " --threads 1 --parallel 1 --offline --metrics --log-disable"
    server = LlamaServer(port)
    with subprocess.Popen([program, "--model", _model_file(kept), *options.split()]) as process:
        try:
            while not _is_ready(server):
                assert process.poll() is None
                time.sleep(0.2)
            yield server
        finally:
            process.kill()


def _is_ready(server):
    with contextlib.suppress(OSError):
        return bool(server.get("/health"))
    return False


def _model_file(kept):
    from huggingface_hub import hf_hub_download

    path = kept / f"{NAME}.gguf"
    with FileLock(kept / f"{NAME}.lock"):
        if not path.exists():
            draft = path.with_suffix(".draft")
            _convert(lambda name: Path(hf_hub_download(SOURCE, name, token=False)), draft)
            draft.rename(path)
    return path


def _convert(download, path):
    """Write the model in llama.cpp's format. Its own converter would need PyTorch."""
    import gguf

    config = json.loads(download("config.json").read_text())
    writer = gguf.GGUFWriter(path, "llama")
    sizes = {
        writer.add_block_count: "num_hidden_layers",
        writer.add_context_length: "max_position_embeddings",
        writer.add_embedding_length: "hidden_size",
        writer.add_feed_forward_length: "intermediate_size",
        writer.add_head_count: "num_attention_heads",
        writer.add_head_count_kv: "num_key_value_heads",
        writer.add_layer_norm_rms_eps: "rms_norm_eps",
        writer.add_rope_freq_base: "rope_theta",
    }
    for add, key in sizes.items():
        add(config[key])
    download("tokenizer_config.json")
    folder = download("tokenizer.json").parent
    tokens = list(gguf.BpeVocab(folder).all_tokens())
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list([text for text, _, _ in tokens])
    writer.add_token_types([kind for _, _, kind in tokens])
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, weights in _weights(download("model.safetensors"), config):
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), weights)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _weights(path, config):
    import ml_dtypes  # noqa: F401 (it teaches numpy the file's bfloat16)
    import numpy as np
    from safetensors.numpy import load_file

    head_size = config["hidden_size"] // config["num_attention_heads"]
    # llama.cpp wants the two halves of each head of queries and keys interleaved.
    interleaved = np.arange(head_size).reshape(2, -1).T.ravel()
    for name, weights in load_file(path).items():
        if "q_proj" in name or "k_proj" in name:
            heads = weights.reshape(-1, head_size, weights.shape[1])
            weights = heads[:, interleaved].reshape(weights.shape)
        yield name, weights.astype(np.float16 if weights.ndim > 1 else np.float32)
