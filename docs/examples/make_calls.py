"""Writes practice calls for the tutorial, of synthetic speech: `python make_calls.py FOLDER [COUNT]`.

Each is saved as a phone platform would: a track for each party, and a transcript with timed words.
"""

import json
import sys
from pathlib import Path

import numpy as np
import soundfile

from scenarios.audio import read_audio
from scenarios.sets import load_bundled_set

RATE = 16000
MOST_CALLS = 20


def write_call(stem, questions, answers):
    tracks, words = {"bot": [], "user": []}, []
    for question, answer in zip(questions, answers, strict=False):
        for speaker, silence in (("bot", question), ("user", answer)):
            start, stop = silence.t - silence.turn_s - 0.3, silence.words[-1].end + 0.6
            speech = read_audio(silence.audio, round(start * RATE), round(stop * RATE))
            shift = sum(map(len, tracks[speaker])) / RATE - start
            words += [
                {"word": word.word, "start": word.start + shift, "end": word.end + shift, "speaker": speaker}
                for word in silence.words
                if word.start > start
            ]
            for party, track in tracks.items():
                track.append(speech * (party == speaker))
    tracks["bot"].append(tracks["bot"][0])  # so that the last answer gets a reply too
    tracks["user"].append(tracks["user"][0])
    for party, track in tracks.items():
        soundfile.write(f"{stem}_{party}.wav", np.concatenate(track), RATE)
    Path(f"{stem}.words.json").write_text(json.dumps(words))


def main(folder, count=MOST_CALLS):
    whole = [each for each in load_bundled_set("bundled-dev").silences if each.words[-1].word[-1] in ".?"]
    questions = [each for each in whole if each.is_turn_end and "full-turn" in each.tags]
    Path(folder).mkdir(exist_ok=True)
    for call, answers in enumerate(np.array_split(whole, MOST_CALLS)[: int(count)]):
        write_call(Path(folder, f"call{call + 1:02}"), questions[call:], answers)


if __name__ == "__main__":
    main(*sys.argv[1:])
