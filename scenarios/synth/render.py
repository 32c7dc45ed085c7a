"""Speaking scenes and saving them as a scenario set."""

from collections.abc import Iterable
from functools import cache, partial
from pathlib import Path

import numpy as np
import soundfile

from scenarios.audio import SAMPLE_RATE
from scenarios.errors import ScenarioError
from scenarios.files import drafted
from scenarios.manifest import write_manifest
from scenarios.silence import Silence
from scenarios.synth.mix import Takes, mix
from scenarios.synth.plan import Scene
from scenarios.synth.scripts import Split
from scenarios.synth.voice import Voice
from scenarios.words import encode_words, words_path

# About 14 kbit/s, which fits test and dev into 8 MB.
_OPUS = {"format": "OGG", "subtype": "OPUS", "compression_level": 0.968}
_NOTHING = np.zeros(0)


class Cast:
    """The voices of one run, each loaded when first needed."""

    def __init__(self, seed: int) -> None:
        self._voice = cache(partial(Voice, seed=seed))
        self._lead_in = cache(lambda name, text, length_scale: self._voice(name).say(text, length_scale))

    def speak(self, scene: Scene) -> Takes:
        script, name, scale = scene.script, scene.setting.voice, scene.setting.length_scale
        voice = self._voice(name)
        lead_in = self._lead_in(name, scene.lead_in, scale) if scene.lead_in else _NOTHING
        if not script.ends_sentence:
            return Takes(lead_in, *voice.say_with_pause(script.before, script.after, scale))
        before = voice.say(script.before, scale)
        return Takes(lead_in, before, voice.say(script.after, scale) if script.after else _NOTHING)


def render_split(split: Split, scenes: Iterable[Scene], cast: Cast, out: Path) -> Path:
    """Write `out/SPLIT.csv` and its files in `out/SPLIT/`, or nothing if stopped. Returns the manifest."""
    manifest, folder = out / f"{split}.csv", out / split
    for path in (manifest, folder):
        if path.exists():
            raise ScenarioError(f"{path} already exists: remove it or choose another --out")
    with drafted(folder) as draft:
        draft.mkdir()
        # The train split is not shipped, and FLAC is far quicker to write and to read.
        suffix, encoding = (".flac", {}) if split == "train" else (".ogg", _OPUS)
        silences = []
        for scene in scenes:
            audio, turn_s, words = mix(scene, cast.speak(scene))
            name = scene.id + suffix
            soundfile.write(draft / name, audio, SAMPLE_RATE, **encoding)
            words_path(draft / name).write_bytes(encode_words(words))
            silences.append(_silence(scene, folder / name, turn_s))
    write_manifest(manifest, silences)
    return manifest


def _silence(scene: Scene, audio: Path, turn_s: float) -> Silence:
    script, setting = scene.script, scene.setting
    return Silence(
        id=scene.id,
        audio=audio,
        t=setting.t,
        label="incomplete" if script.after else "complete",
        gap_s=scene.gap_s,
        turn_s=round(turn_s, 3),
        group=scene.group,
        text=f"{scene.lead_in} {script.before}" if setting.lead_in_is_same_turn else script.before,
        tags=("synthetic", scene.topic, setting.voice, script.kind),
    )
