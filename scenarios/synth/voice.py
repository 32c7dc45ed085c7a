"""A Piper voice that speaks a sentence whole, and can hold a pause inside it."""

import json
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import soxr
from huggingface_hub import hf_hub_download
from piper import PiperConfig, PiperVoice

from scenarios.audio import SAMPLE_RATE
from scenarios.synth.mix import cut, speech_rms, speech_spans

_REPOSITORY = "rhasspy/piper-voices"
_REVISION = "787e2bde51f316fdd6727dbe37b765f37c766413"
_FILES = {
    "ljspeech": "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx",
    "john": "en/en_US/john/medium/en_US-john-medium.onnx",
    "cori": "en/en_GB/cori/high/en_GB-cori-high.onnx",
}
# A punctuation mark is four tokens: itself, the space after it, and a pad after each.
_MARK_TOKENS = 4
# Through a held comma a voice often hums on. These follow the comma and are held instead: a semicolon or,
# where that is hummed too, Piper's end and start markers.
_SILENT_MARKS = (";_ _", "$_^_")
_HELD_FRAMES = (12, 12, 12, 1)
_MAX_COMMA_FRAMES = 5
# How far the sound may stop from where the phoneme durations put the punctuation mark.
_TOLERANCE = int(0.2 * SAMPLE_RATE)
# Sound that lasts longer after the comma is a mumbled mark, not the word.
_MAX_OVERHANG = int(0.12 * SAMPLE_RATE)
_MAX_TAKES = 40


class Voice:
    """Takes are trimmed to the speech and have unit level. The same seed and calls give the same takes."""

    def __init__(self, name: str, seed: int) -> None:
        model, config = (
            hf_hub_download(_REPOSITORY, _FILES[name] + suffix, revision=_REVISION)
            for suffix in ("", ".json")
        )
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        # The graph's random nodes read the seed when the session is made.
        onnxruntime.set_seed(seed)
        self._piper = PiperVoice(
            onnxruntime.InferenceSession(_with_duration_limits(model), options),
            PiperConfig.from_dict(json.loads(Path(config).read_bytes())),
        )

    def say(self, sentence: str, length_scale: float) -> np.ndarray:
        ids = self._token_ids(sentence)
        for _ in range(_MAX_TAKES):
            take, starts = self._synthesise(ids, length_scale, held=None)
            spans = speech_spans(take)
            # The last three tokens are the full stop, its pad and the end marker.
            if (stop := _stop_near(spans, starts[-4])) is not None:
                return cut(take, spans[0][0], stop)
        raise RuntimeError(f"No take of {sentence!r} ended cleanly. Reword it.")

    def say_with_pause(self, before: str, after: str, length_scale: float) -> tuple[np.ndarray, np.ndarray]:
        """Speak one sentence with a silence held after a comma, and return the speech on either side.

        The voice then lets the word die away as it does at a full stop. A cut through running speech
        would end abruptly, and that alone would give the label away.
        """
        ids = self._token_ids(f"{before}, {after}")
        comma = self._commas(ids)[before.count(",")]
        held = comma + _MARK_TOKENS
        for marks in islice(cycle(_SILENT_MARKS), _MAX_TAKES):
            silence = [token for mark in marks for token in self._piper.config.phoneme_id_map[mark]]
            take, starts = self._synthesise(ids[:held] + silence + ids[held:], length_scale, held)
            spans = speech_spans(take)
            stop = _stop_near(spans, starts[comma])
            resumes = [start for start, _ in spans if start < starts[held + _MARK_TOKENS] + _TOLERANCE]
            if stop is not None and stop < min(resumes[-1], starts[comma] + _MAX_OVERHANG):
                return cut(take, spans[0][0], stop), cut(take, resumes[-1], spans[-1][1])
        raise RuntimeError(f"No take fell silent after {before!r}. Reword it or move the bar.")

    def _token_ids(self, sentence: str) -> list[int]:
        (phonemes,) = self._piper.phonemize(sentence)
        return self._piper.phonemes_to_ids(phonemes)

    def _commas(self, ids: list[int]) -> list[int]:
        return [i for i, token in enumerate(ids) if token in self._piper.config.phoneme_id_map[","]]

    def _synthesise(
        self, ids: list[int], length_scale: float, held: int | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The audio, and the sample at which each token starts, followed by the length."""
        config = self._piper.config
        shortest = np.zeros(len(ids), np.float32)
        longest = np.full(len(ids), np.inf, np.float32)
        # Other commas stay brief, or they would be pauses without a label.
        for comma in self._commas(ids):
            longest[comma : comma + _MARK_TOKENS] = _MAX_COMMA_FRAMES
        if held is not None:
            shortest[held : held + _MARK_TOKENS] = _HELD_FRAMES
        audio, frames = self._piper.session.run(
            None,
            {
                "input": np.array([ids], np.int64),
                "input_lengths": np.array([len(ids)], np.int64),
                "scales": np.array([config.noise_scale, length_scale, config.noise_w_scale], np.float32),
                "shortest": shortest,
                "longest": longest,
            },
        )
        take = soxr.resample(audio.ravel(), config.sample_rate, SAMPLE_RATE)
        starts = np.cumsum([0, *frames.ravel()]) * config.hop_length * SAMPLE_RATE / config.sample_rate
        return take / speech_rms(take), starts


def _stop_near(spans: list[tuple[int, int]], mark: float) -> int | None:
    """The end of the last sound that began before a punctuation mark, if it is close to the mark."""
    stop = max((stop for start, stop in spans if start < mark), default=None)
    return stop if stop is not None and abs(stop - mark) <= _TOLERANCE else None


def _with_duration_limits(path: str) -> bytes:
    """Piper's graph, with each token's frame count bounded by two new inputs and given as an output."""
    model = onnx.load(path)
    graph = model.graph
    ((position, ceil),) = ((i, node) for i, node in enumerate(graph.node) if node.op_type == "Ceil")
    frames, ceil.output[0] = ceil.output[0], "predicted"
    graph.node.insert(position + 1, onnx.helper.make_node("Min", ["predicted", "longest"], ["capped"]))
    graph.node.insert(position + 2, onnx.helper.make_node("Max", ["capped", "shortest"], [frames]))
    for name in ("shortest", "longest"):
        graph.input.append(onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [None]))
    graph.output.append(onnx.ValueInfoProto(name=frames))
    return model.SerializeToString()
