"""What travels between the server and its clients. The shapes and limits are the Cicero assistant's."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from analyzers.features import SAMPLE_RATE

DEFAULT_HOST = "127.0.0.1"
DEFAULT_PORT = 8087
MAX_AUDIO_S = 8
MIN_RATE, MAX_RATE = 8_000, 96_000
MAX_BODY_BYTES = 20_033_536
MAX_MODEL_CHARACTERS = 4096
# The silences after which its two kinds of client stop waiting for a verdict of complete.
SILENCE_FLOOR_S = 3.0
GRACE_CEILING_S = 3.5

Rate = Annotated[int, Meta(ge=MIN_RATE, le=MAX_RATE)]


class Question(Struct):
    """The JSON body of `POST /predict`. `model` is accepted and ignored."""

    audio: Annotated[list[Annotated[float, Meta(ge=-1, le=1)]], Meta(min_length=1)]
    sample_rate: Rate = SAMPLE_RATE
    model: Annotated[str, Meta(max_length=MAX_MODEL_CHARACTERS)] = ""


class Answer(Struct, frozen=True):
    """Our server sends all three fields; another may leave a verdict out."""

    probability: Annotated[float, Meta(ge=0, le=1)]
    prediction: Literal[0, 1] | None = None
    is_complete: bool | None = None

    @classmethod
    def of(cls, probability: float) -> "Answer":
        return cls(probability, 1 if probability >= 0.5 else 0, probability >= 0.5)

    @property
    def says_complete(self) -> bool:
        return self.prediction == 1 if self.is_complete is None else self.is_complete


class Health(Struct, omit_defaults=True):
    """The body of `GET /health`: `status` is "ok", or "unhealthy" with an `error`."""

    status: str
    model: str | None = None
    error: str | None = None
