"""Encoders derived from another ONNX file, built once and kept in the cache."""

from dataclasses import dataclass
from importlib.metadata import distribution
from pathlib import Path

from analyzers.files import cache_dir, sha256_of, write_atomically, writing_to_cache
from analyzers.rules import Precision

# Stored heads and tables were fitted on what these rewrites compute. One that computes something else
# needs a new name, not a new body.
_PIPECAT_REWRITES: dict[Precision | None, tuple[str, ...]] = {
    None: ("expose_pooled",),
    "fp32": ("expose_pooled", "dequantise"),
    "int8": ("expose_pooled", "dequantise", "quantise_dynamically"),
}


def pipecat_model_path() -> Path:
    """The int8 Smart Turn file that Pipecat ships, found without importing Pipecat."""
    name = "pipecat/audio/turn/smart_turn/data/smart-turn-v3.2-cpu.onnx"
    return Path(str(distribution("pipecat-ai").locate_file(name)))


@dataclass(frozen=True)
class Encoder:
    """A source file, and the functions of `analyzers.graphs` to apply to it."""

    source: Path
    rewrites: tuple[str, ...] = ()

    @classmethod
    def of_pipecat(cls, precision: Precision | None) -> "Encoder":
        return cls(pipecat_model_path(), _PIPECAT_REWRITES[precision])

    @classmethod
    def of_fp32_file(cls, source: Path, precision: Precision | None) -> "Encoder":
        return cls(source, ("quantise_dynamically",) if precision == "int8" else ())

    def identity(self) -> str:
        """The same on every machine, which the bytes of a rewritten file need not be."""
        return "-".join((sha256_of(self.source)[:16], *self.rewrites))

    def build(self) -> Path:
        if not self.rewrites:
            return self.source
        folder, identity = cache_dir() / "encoders", self.identity()
        # A file's name has its size, so one that was cut short is built again.
        for path in folder.glob(f"{identity}.*.onnx"):
            if path.name == f"{identity}.{path.stat().st_size}.onnx":
                return path
        content = self._rewritten()
        path = folder / f"{identity}.{len(content)}.onnx"
        with writing_to_cache():
            write_atomically(path, content)
        return path

    def _rewritten(self) -> bytes:
        import onnx

        from analyzers import graphs

        model = onnx.load(self.source)
        for rewrite in self.rewrites:
            model = getattr(graphs, rewrite)(model)
        return model.SerializeToString()
