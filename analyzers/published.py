"""The authors' released files, from Hugging Face."""

from huggingface_hub import hf_hub_download

from analyzers.errors import AnalyzerError
from analyzers.files import cache_dir, sha256_of

REPO = "OpenHRI/smart-turn-streaming"
_SHA256 = {
    "smart-turn-v3.2-encoder-pooled.onnx": "37e2a4fe22e1c4efaeba4df40141e422a3b96519db9160ae9134962a936ba4ea",
    "eot-heads-v32.onnx": "8d5b4039c9d7c27e22e84d372c343077489f2fe291ccd67caeeb5ce45b05ce1a",
}


def model_paths() -> tuple[str, str]:
    """The published encoder and heads, downloaded on first use."""
    folder = cache_dir() / "published"
    for name, sha256 in _SHA256.items():
        if not (folder / name).exists():
            hf_hub_download(REPO, name, local_dir=folder)
        if sha256_of(folder / name) != sha256:
            raise AnalyzerError(f"{folder / name} is not the published file; delete it and try again")
    encoder, heads = (str(folder / name) for name in _SHA256)
    return encoder, heads
