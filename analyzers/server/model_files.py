"""From a name to a model that scores a whole clip, without importing Pipecat."""

from pathlib import Path

from analyzers.encoders import pipecat_model_path
from analyzers.errors import AnalyzerError
from analyzers.network import open_clip_model
from analyzers.published import clip_end_path, stock_fp32_path


def find_clip_model(name: str) -> Path:
    """stock, stock-fp32, clip-end or an .onnx file. The second and third are downloaded on first use."""
    word = name.lower()
    if word == "stock":
        return pipecat_model_path()
    if word in ("stock-fp32", "clip-end"):
        return stock_fp32_path() if word == "stock-fp32" else clip_end_path()
    if not word.endswith(".onnx"):
        raise AnalyzerError(f"no clip model {name!r}; choose stock, stock-fp32, clip-end or an .onnx file")
    path = Path(name).expanduser().absolute()
    open_clip_model(path)
    return path
