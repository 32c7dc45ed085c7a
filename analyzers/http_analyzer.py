"""A Pipecat turn analyzer whose model is behind HTTP."""

from analyzers.asking import AskingAnalyzer, AskingParams
from analyzers.server.client import DEADLINE_S, TurnClient


class HttpTurnAnalyzer(AskingAnalyzer):
    """Sends the turn's last 8 s when the VAD stops. If the server fails, silence ends the turn.

    Args:
        address: The server, such as http://127.0.0.1:8087.
        deadline_s: The longest that a request may take.
        params: By default the server's verdict stands, and the silence floor is 3 s.
        sample_rate: The audio's rate, if not the pipeline's.
    """

    def __init__(
        self,
        address: str,
        *,
        deadline_s: float = DEADLINE_S,
        params: AskingParams | None = None,
        sample_rate: int | None = None,
    ) -> None:
        super().__init__(TurnClient(address, deadline_s), params or AskingParams(), sample_rate)
