"""From a request to audio, in bounded time and memory."""

import asyncio
from http import HTTPStatus

import msgspec
import numpy as np
from aiohttp import hdrs, web
from aiohttp.helpers import parse_mimetype

from analyzers.features import SAMPLE_RATE, Floats
from analyzers.server.wire import MAX_AUDIO_S, MAX_BODY_BYTES, MAX_MODEL_CHARACTERS, MAX_RATE, Question, Rate
from analyzers.stream import pcm_to_floats

BODY_DEADLINE_S = 5.0
# For all unfinished uploads together. Counting bytes, not requests, lets no stalled client hold a place.
MAX_HELD_BYTES = 2 * MAX_BODY_BYTES
# A parsed number takes 16 times the bytes of "0,", so they are counted first.
_MAX_COMMAS = MAX_AUDIO_S * MAX_RATE + 2 * MAX_MODEL_CHARACTERS
_PCM_TYPES = {("audio", "pcm"), ("application", "octet-stream")}
# Any bytes pass for samples, so these would be given a score that means nothing.
_NOT_PCM = (b"RIFF", b"fLaC", b"OggS", b"\x93NUMPY", b'{"audio"', b'{"model"', b'{"sample_rate"')
_TOO_LONG = f"audio is longer than {MAX_AUDIO_S} s; send its last {MAX_AUDIO_S} s"


class Refusal(Exception):
    """Becomes a response with this status, and the message as its JSON `error`."""

    def __init__(self, status: HTTPStatus, message: str) -> None:
        super().__init__(message)
        self.status = status


class BodyReader:
    """One for each server, so that its requests share `MAX_HELD_BYTES`."""

    def __init__(self) -> None:
        self._held_bytes = 0

    async def read_audio(self, request: web.Request) -> tuple[Floats, int]:
        """The samples and their rate. Raises `Refusal`."""
        if request.headers.get(hdrs.CONTENT_ENCODING, "identity").lower() != "identity":
            raise Refusal(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, "send the body uncompressed")
        kind = parse_mimetype(request.headers.get(hdrs.CONTENT_TYPE, ""))
        if (kind.type, kind.subtype) in _PCM_TYPES:
            rate = _parse_rate(request.query.get("sample_rate", kind.parameters.get("rate")))
            return _parse_pcm(await self._read(request, 2 * MAX_AUDIO_S * rate, _TOO_LONG)), rate
        too_large = f"the body is over {MAX_BODY_BYTES} bytes; send fewer digits, or raw PCM"
        return _parse_json(await self._read(request, MAX_BODY_BYTES, too_large))

    async def _read(self, request: web.Request, limit: int, too_large: str) -> bytearray:
        if (request.content_length or 0) > limit:
            raise Refusal(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, too_large)
        body = bytearray()
        try:
            async with asyncio.timeout(BODY_DEADLINE_S):
                async for chunk in request.content.iter_any():
                    if len(body) + len(chunk) > limit:
                        raise Refusal(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, too_large)
                    if self._held_bytes + len(chunk) > MAX_HELD_BYTES:
                        raise Refusal(HTTPStatus.TOO_MANY_REQUESTS, "too many uploads at once; try again")
                    body += chunk
                    self._held_bytes += len(chunk)
        except TimeoutError:
            raise Refusal(HTTPStatus.REQUEST_TIMEOUT, f"the body took over {BODY_DEADLINE_S:g} s") from None
        except (ConnectionError, web.RequestPayloadError):
            raise Refusal(HTTPStatus.BAD_REQUEST, "the body was cut short or badly framed") from None
        finally:
            self._held_bytes -= len(body)
        return body


def _parse_rate(text: str | None) -> int:
    try:
        return SAMPLE_RATE if text is None else msgspec.convert(text, Rate, strict=False)
    except msgspec.ValidationError as error:
        raise Refusal(HTTPStatus.BAD_REQUEST, f"bad sample_rate: {error}") from None


def _parse_pcm(body: bytearray) -> Floats:
    if not body or len(body) % 2 or body.startswith(_NOT_PCM):
        raise Refusal(
            HTTPStatus.BAD_REQUEST,
            "raw audio is 16-bit little-endian mono samples with no header; send JSON as application/json",
        )
    return pcm_to_floats(bytes(body))


def _parse_json(body: bytearray) -> tuple[Floats, int]:
    if _has_too_many_commas(body):
        raise Refusal(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, _TOO_LONG)
    try:
        question = msgspec.json.decode(body, type=Question)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise Refusal(HTTPStatus.BAD_REQUEST, f"bad request body: {error}") from None
    if len(question.audio) > MAX_AUDIO_S * question.sample_rate:
        raise Refusal(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, _TOO_LONG)
    return np.fromiter(question.audio, np.float32, len(question.audio)), question.sample_rate


def _has_too_many_commas(body: bytearray) -> bool:
    # numpy counts several times faster than `bytearray.count`; blocks keep its mask small.
    blocks = np.array_split(np.frombuffer(body, np.uint8), len(body) // 2**18 + 1)
    return sum(int(np.count_nonzero(block == ord(","))) for block in blocks) > _MAX_COMMAS
