"""`replay pack`: a rule, its model and the detector's own source, as one wheel for a bot."""

import base64
import hashlib
import io
import json
import keyword
import re
import shlex
import sys
import zipfile
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import TypedDict

import analyzers
from analyzers.compat import PIPECAT_VERSIONS
from analyzers.files import sha256_of, text_of
from analyzers.models import CARD_NAME, ModelCard
from analyzers.network import OVERFLOW_PROBE, shared_network
from analyzers.rules import FittedVad, Rule
from harness.base.outputs import check_output, write_output
from harness.errors import BadInput
from harness.options import AnalyzerOptions, PackOptions, flag_of
from harness.plan.analyzers import Streaming
from harness.plan.grid import VadSettings
from harness.plan.names import choose_analyzers
from harness.running.prepare import prepared

MAX_WHEEL_MB = 12

_SOURCE = Path(analyzers.__file__).parent
_OWN_IMPORT = re.compile(r"^(\s*from )analyzers\.(\w+)", re.MULTILINE)
_WHEEL = b"Wheel-Version: 1.0\nGenerator: turn-replay\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
_ABOUT_NAME = "about.json"

Files = dict[str, bytes]


class About(TypedDict):
    """What a wheel says of itself. Of a user's calls it holds only figures."""

    fingerprint: str
    model_fingerprint: str
    vad: dict[str, float]
    fitted: object


class Packed(About):
    wheel: str
    package: str
    analyzer: str
    model: str


def pack_line(
    analyzer: str,
    *,
    model: str | None = None,
    backstop: float | None = None,
    vad: Mapping[str, object] | None = None,
    fitted_vad: Mapping[str, object] | None = None,
    precision: str | None = None,
    cadence: str = "decisions",
) -> str:
    """The command that packs a rule file or a named rule as it was measured."""
    usual = fitted_vad or VadSettings()._asdict()
    flags = {"model": model, "precision": precision, "backstop": backstop}
    flags["cadence"] = None if cadence == "decisions" else cadence
    changed = {f"vad_{name}": value for name, value in (vad or {}).items() if value != usual[name]}
    given = [
        f"{flag_of(name)} {shlex.quote(str(value))}"
        for name, value in (flags | changed).items()
        if value is not None
    ]
    return " ".join(["replay pack", shlex.quote(analyzer), *given, "--out dist"])


def run_pack(name: str, options: PackOptions) -> Packed:
    """The same rule and model always give the same bytes, and any other gives another version."""
    package, out = _package_name(options.name), options.out.expanduser()
    check_output(out / f"{package}.whl")
    analyzer = _streaming(name, options)
    rule, as_fitted = _with_vad(analyzer, options)
    assert rule.vad
    params = {"rule": rule.model_dump(mode="json"), "cadence": analyzer.cadence}
    about = About(
        fingerprint=hashlib.sha256(_json([analyzer.model.fingerprint, params])).hexdigest(),
        model_fingerprint=analyzer.model.fingerprint,
        vad=rule.vad.model_dump(),
        fitted=_figures(analyzer.rule_file.fitted) if analyzer.rule_file and as_fitted else None,
    )
    files = _code(package) | _model(analyzer) | {"params.json": _json(params), _ABOUT_NAME: _json(about)}
    version = f"1+{hashlib.sha256(b''.join(files.values())).hexdigest()[:12]}"
    wheel = _wheel(package, version, files, about)
    if len(wheel) > MAX_WHEEL_MB * 1e6:
        raise BadInput(
            f"model {analyzer.model.label} makes a wheel of {len(wheel) / 1e6:.0f} MB, over the limit of "
            f"{MAX_WHEEL_MB}; give --precision int8 to the replay or fit that measures it, and then to pack"
        )
    path = out / f"{package.lower()}-{version}-py3-none-any.whl"
    write_output(path, wheel)
    return Packed(
        wheel=str(path), package=package, analyzer=analyzer.name, model=analyzer.model_name, **about
    )


def _package_name(name: str) -> str:
    package = name.replace("-", "_")
    if not re.fullmatch(r"[A-Za-z](\w*[A-Za-z0-9])?", package, re.ASCII) or keyword.iskeyword(package):
        raise BadInput(f"--name {name!r} can't be imported; use letters, digits and _, as in turn_detector_b")
    found = find_spec(package)
    is_installed = found and found.origin and not Path(found.origin).with_name(_ABOUT_NAME).is_file()
    if is_installed or package in sys.stdlib_module_names or package.lower() == "pipecat_ai":
        raise BadInput(f"--name {name} belongs to another package, which it would hide; choose another")
    return package


def _streaming(name: str, options: PackOptions) -> Streaming:
    shared = {each: getattr(options, each) for each in ("eager", "model", "precision", "cadence", "backstop")}
    [analyzer] = choose_analyzers(AnalyzerOptions(analyzer=[name], baseline="none", **shared))
    if not isinstance(analyzer, Streaming):
        raise BadInput(
            f"{analyzer.name} has no rule to pack; give a file from `replay fit`, or a name such as far15"
        )
    prepared(analyzer)
    return analyzer


def _with_vad(analyzer: Streaming, options: PackOptions) -> tuple[Rule, bool]:
    """The rule with its VAD settings, and whether it is still as fitted, so that its figures hold."""
    fitted = analyzer.rule.vad or FittedVad(**VadSettings()._asdict())
    given = {name: getattr(options, f"vad_{name}") for name in VadSettings._fields}
    vad = fitted.model_copy(update={name: value for name, value in given.items() if value is not None})
    unchanged = vad == fitted and analyzer.rule_file is not None and analyzer.rule == analyzer.rule_file.rule
    return analyzer.rule.model_copy(update={"vad": vad}), unchanged


def _figures(value: object) -> object:
    """Only the numbers, since any text may be a path or a name from the user's calls."""
    if isinstance(value, dict):
        return {key: kept for key, each in value.items() if (kept := _figures(each)) not in (None, {}, [])}
    if isinstance(value, list):
        return [kept for kept in map(_figures, value) if kept is not None]
    return value if isinstance(value, int | float) else None


def _code(package: str) -> Files:
    """`analyzers.packed` as the package itself, and every module that it needs beneath it."""
    sources: dict[str, str] = {}
    needed = ["packed"]
    for module in needed:
        sources[module] = text_of(_SOURCE / f"{module}.py")
        needed += dict.fromkeys(
            each for _, each in _OWN_IMPORT.findall(sources[module]) if each not in needed
        )
    files = {
        "__init__.py" if module == "packed" else f"{module}.py": _OWN_IMPORT.sub(
            rf"\1{package}.\2", text
        ).encode()
        for module, text in sources.items()
    }
    return files | {f"data/{OVERFLOW_PROBE.name}": OVERFLOW_PROBE.read_bytes(), "py.typed": b""}


def _model(analyzer: Streaming) -> Files:
    """A model folder whose encoder is already built."""
    encoder, heads = analyzer.model.paths
    shared_network(encoder, heads)  # refuses files that wouldn't load in the bot
    card = ModelCard(
        encoder="encoder.onnx", encoder_sha256=sha256_of(encoder), heads="heads.onnx" if heads else None
    )
    files = {
        CARD_NAME: card.model_dump_json(exclude_defaults=True).encode(),
        card.encoder: encoder.read_bytes(),
    }
    if heads and card.heads:
        files[card.heads] = heads.read_bytes()
    return {f"model/{name}": content for name, content in files.items()}


def _wheel(package: str, version: str, files: Files, about: About) -> bytes:
    info = f"{package.lower()}-{version}.dist-info"
    metadata = (
        f"Metadata-Version: 2.4\nName: {package}\nVersion: {version}\n"
        "Summary: An end-of-turn detector for Pipecat, made by `replay pack`\n"
        f"License-File: NOTICE\nRequires-Python: >=3.11\nRequires-Dist: {PIPECAT_VERSIONS}\n"
        "Description-Content-Type: text/plain\n\n"
    )
    entries = {f"{package}/{name}": content for name, content in sorted(files.items())} | {
        f"{info}/METADATA": metadata.encode() + _json(about),
        f"{info}/WHEEL": _WHEEL,
        f"{info}/licenses/NOTICE": text_of(_SOURCE / "data" / "NOTICE").encode(),
    }
    record = [f"{name},sha256={_digest(content)},{len(content)}\n" for name, content in entries.items()]
    entries[f"{info}/RECORD"] = "".join([*record, f"{info}/RECORD,,\n"]).encode()
    with zipfile.ZipFile(archive := io.BytesIO(), "w") as wheel:
        for name, content in entries.items():
            entry = zipfile.ZipInfo(name)  # dated 1980, whenever it is made
            entry.create_system, entry.external_attr = 3, 0o100644 << 16
            wheel.writestr(entry, content, zipfile.ZIP_DEFLATED)
    return archive.getvalue()


def _digest(content: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")


def _json(value: object) -> bytes:
    return f"{json.dumps(value, indent=2)}\n".encode()
