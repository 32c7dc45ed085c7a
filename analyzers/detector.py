"""The stand-alone streaming detector: a score every 100 ms, the `continuous` cadence."""

from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from analyzers.features import SAMPLE_RATE
from analyzers.network import shared_network
from analyzers.stream import SILENCE_GRID, Request, Score, ScoreStream


class StreamingEOT(ScoreStream):
    """Scores a live stream with no pipeline around it. Needs only numpy and onnxruntime.

    Args:
        encoder_onnx: An encoder that outputs its probability and its pooled vector.
        heads_onnx: The heads. Without them every score is the encoder's own classifier's.
        hop_s: Audio between scores.
        refresh_s: Audio between encoder runs.
        threads: onnxruntime threads for the encoder.
        sr: Sample rate of the audio.
        silence_grid: Whether to run the encoder afresh at each point of `SILENCE_GRID`.
        vad_stop_secs: How much silence has passed when `is_speech` turns false.
        worker: Whether the encoder runs on a thread of its own.
        lead_s: How much earlier than a grid point its window is taken.
        wait_s: The longest that `push` waits for the worker when speech ends.
        max_defer_s: Audio after which a grid point gives up on its window and scores an earlier one.
    """

    def __init__(
        self,
        encoder_onnx: str | Path,
        heads_onnx: str | Path | None = None,
        hop_s: float = 0.1,
        refresh_s: float = 0.32,
        threads: int = 1,
        sr: int = SAMPLE_RATE,
        silence_grid: bool = True,
        vad_stop_secs: float = 0.0,
        worker: bool = False,
        lead_s: float = 0.0,
        wait_s: float = 0.02,
        max_defer_s: float = 0.08,
    ) -> None:
        super().__init__(
            shared_network(encoder_onnx, heads_onnx, threads),
            SILENCE_GRID if silence_grid else (),
            sample_rate=sr,
            vad_stop_secs=vad_stop_secs,
            lead_s=lead_s,
            # The thread ends when the detector is collected.
            workers=ThreadPoolExecutor(1, thread_name_prefix="eot-encoder") if worker else None,
        )
        self._hop = self._samples(hop_s)
        self._refresh = self._samples(refresh_s)
        self._max_defer = self._samples(max_defer_s)
        self._wait_s = wait_s
        self._scored_at = 0
        self._requested_at = -self._refresh
        self._outstanding: list[Request] = []
        self._newest: Request | None = None

    def push(self, audio: ArrayLike, is_speech: bool) -> Score | None:
        """Take a frame of mono float audio, of any length. Returns a score when one is due."""
        samples = np.array(audio, np.float32)
        if samples.ndim != 1:
            raise ValueError(f"push takes one channel of audio, not an array of shape {samples.shape}")
        # One such sample would spoil every window for the next 8 s.
        if not np.isfinite(samples).all():
            raise ValueError("push takes finite samples; this frame has NaN or infinity, and was left out")
        if self.speaking and not is_speech:
            self.end_speech()
            if self.awaited:
                wait([self.awaited], self._wait_s)
        scores = self.advance(samples, is_speech)
        return scores[-1] if scores else None

    def collect(self) -> list[Score]:
        # A refresh never takes the worker from a decision.
        if self._position - self._requested_at >= self._refresh and not self._undecided:
            self._request()
        self._take_finished()
        scores = super().collect()
        deferred = self._undecided and self._position >= self._position_of(self._undecided[0][0])
        if not scores and not deferred and self._newest and self._position - self._scored_at >= self._hop:
            reading = self._network.reread(self._newest.result.result(), self._snapshot())
            scores = [self._score(self._newest, reading, None)]
        if scores:
            self._scored_at = self._position
        return scores

    def _request(self) -> Request:
        for earlier in self._outstanding:
            if all(earlier is not needed for _, needed in self._undecided):
                earlier.result.cancel()
        request = super()._request()
        self._outstanding.append(request)
        self._requested_at = self._position
        return request

    def _take_finished(self) -> None:
        while self._outstanding and self._outstanding[0].result.done():
            request = self._outstanding.pop(0)
            if not request.result.cancelled():
                self._newest = request

    def _answer_to(self, point: float, request: Request) -> Request | None:
        overdue = self._position - max(request.position, self._position_of(point)) >= self._max_defer
        return super()._answer_to(point, request) or (self._newest if overdue else None)

    def _is_pending(self) -> bool:
        return bool(self._outstanding)
