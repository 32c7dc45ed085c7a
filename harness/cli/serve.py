"""The commands that deploy a detector: `pack` and `serve`."""

import asyncio
import os
import shlex
import signal
import socket
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from analyzers.server.wire import DEFAULT_HOST, DEFAULT_PORT
from harness.cli import FLATTENED, Json, output
from harness.errors import BadInput
from harness.options import PORT, PackOptions
from harness.reports.tables import Line

if TYPE_CHECKING:
    from analyzers.server.app import Score, TurnServer


def pack(
    analyzer: str, /, *, options: Annotated[PackOptions, FLATTENED] = PackOptions(), json: Json = False
) -> None:
    """Write a rule, its model and the detector as one wheel that needs only Pipecat.

    Args:
        analyzer: A rule file from `replay fit`, or a named rule such as far15+far15_gen30.
    """
    from harness.packing import run_pack

    packed = run_pack(analyzer, options)
    if json:
        output.show_json(packed)
    else:
        install = f"pip install {shlex.quote(packed['wheel'])}"
        use = f"from {packed['package']} import VAD_PARAMS, stop_strategy"
        what = f"Packed {packed['analyzer']} of model {packed['model']}. For the bot:"
        output.show([what, Line(install, "code"), Line(use, "code")])
    output.say(f"Saved in {packed['wheel']}")


def serve(*, model: str = "stock", port: int = DEFAULT_PORT, host: str = DEFAULT_HOST) -> int:
    """Serve turn detection over HTTP: POST /predict and GET /health.

    Args:
        model: stock, stock-fp32, clip-end or a Smart Turn .onnx file.
        port: The port to listen on; 0 takes any free one.
        host: The address to listen on. The server has no authentication.
    """
    code = 0
    try:
        with _listen(host, port) as listener:
            _serve(model, listener)
    except asyncio.CancelledError:  # SIGTERM
        pass
    except KeyboardInterrupt:
        code = 130
    output.say("Stopped.")
    return code


def _serve(model: str, listener: socket.socket) -> None:
    from analyzers.server.app import ModelStuck, TurnServer
    from analyzers.server.model import find_clip_model

    path = find_clip_model(model)
    host, port, *_ = listener.getsockname()
    address = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    server = TurnServer(path.stem, lambda: load_scorer(path))
    ready = f"Serving {path.stem} on {address} (Ctrl-C stops it)"
    try:
        asyncio.run(_serve_until_terminated(server, listener, lambda: output.say(ready)))
    except ModelStuck as error:
        output.say(f"replay: {error}; the model is stuck, so start the server again")
        # An ordinary exit would wait for the stuck thread.
        os._exit(70)


def _listen(host: str, port: int) -> socket.socket:
    PORT.check("--port", port)
    try:
        family, *_, address = socket.getaddrinfo(
            host, port, socket.AF_INET6 if ":" in host else socket.AF_INET
        )[0]
        return socket.create_server(address, family=family)
    except (socket.gaierror, UnicodeError):
        raise BadInput(f"--host {host!r} is not an address; give one such as {DEFAULT_HOST}") from None
    except OSError as error:
        cause = os.strerror(error.errno or 0).lower()
        raise BadInput(f"can't listen on {host}:{port} ({cause}); choose another --port or --host") from None


def load_scorer(path: Path) -> "Score":
    from loguru import logger
    from threadpoolctl import threadpool_limits

    logger.disable("pipecat")
    from analyzers.server.model import ClipModel

    # Idle BLAS threads spin, and would take a core from the model.
    threadpool_limits(1, "blas")
    return ClipModel(path).score


async def _serve_until_terminated(
    server: "TurnServer", listener: socket.socket, on_ready: Callable[[], None]
) -> None:
    serving = asyncio.create_task(server.serve(listener, on_ready))
    signal.signal(signal.SIGTERM, lambda *_: serving.get_loop().call_soon_threadsafe(serving.cancel))
    await serving
