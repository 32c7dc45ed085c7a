"""Encoders derived from another ONNX file, built once and kept in the cache."""

from dataclasses import dataclass
from pathlib import Path

from analyzers.compat import pipecat_file
from analyzers.files import cache_dir, sha256_of, write_atomically, writing_to_cache
from analyzers.rules import Precision

# Stored heads and tables were fitted on what these rewrites compute. One that computes something else
# needs a new name, not a new body.
_PIPECAT_REWRITES: dict[Precision | None, tuple[str, ...]] = {
    None: ("expose_pooled",),
    "fp32": ("expose_pooled", "dequantise"),
    "int8": ("expose_pooled", "dequantise", "quantise_dynamically"),
}
_built: dict[Path, Path] = {}


def pipecat_model_path() -> Path:
    """The int8 Smart Turn file that Pipecat ships, found without importing Pipecat."""
    return pipecat_file("smart-turn-v3.2-cpu.onnx")


@dataclass(frozen=True)
class Encoder:
    """A source file, and the functions of `analyzers.graphs` to apply to it.

    With `columns`, it encodes only that many at the end of its input.
    """

    source: Path
    rewrites: tuple[str, ...] = ()
    columns: int | None = None

    @classmethod
    def of_pipecat(cls, precision: Precision | None) -> "Encoder":
        return cls(pipecat_model_path(), _PIPECAT_REWRITES[precision])

    @classmethod
    def of_fp32_file(cls, source: Path, precision: Precision | None) -> "Encoder":
        return cls(source, ("quantise_dynamically",) if precision == "int8" else ())

    def identity(self) -> str:
        """The same on every machine, which the bytes of a rewritten file need not be."""
        window = [f"last{self.columns}"] if self.columns else []
        return "-".join((sha256_of(self.source)[:16], *window, *self.rewrites))

    def build(self) -> Path:
        if not self.rewrites and not self.columns:
            return self.source
        stem = cache_dir() / "encoders" / self.identity()
        if not (stem in _built and _is_whole(_built[stem])):
            _built[stem] = next(
                filter(_is_whole, stem.parent.glob(f"{stem.name}.*.onnx")), None
            ) or self._write(stem)
        return _built[stem]

    def _write(self, stem: Path) -> Path:
        content = self._rewritten()
        path = stem.with_name(f"{stem.name}.{len(content)}.onnx")
        with writing_to_cache():
            write_atomically(path, content)
        return path

    def _rewritten(self) -> bytes:
        import onnx

        from analyzers import graphs

        model = onnx.load(self.source)
        if self.columns:
            model = graphs.keep_last_columns(model, self.columns)
        for rewrite in self.rewrites:
            model = getattr(graphs, rewrite)(model)
        return model.SerializeToString()


def _is_whole(built: Path) -> bool:
    """A file's name has its size, so one that was cut short is built again."""
    return built.is_file() and built.name.endswith(f".{built.stat().st_size}.onnx")
