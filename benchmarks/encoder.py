"""One encoder pass at each precision, beside Pipecat's own session: `python benchmarks/encoder.py`."""

import time
from statistics import median

from analyzers.encoders import pipecat_model_path
from analyzers.features import LogMelStream
from analyzers.models import load_model
from analyzers.network import ENCODER_INPUTS, open_session
from analyzers.stream import pcm_to_floats
from scenarios.sets import load_bundled_set
from scenarios.window import read_window


def main() -> None:
    files = {
        "Pipecat's int8 file": pipecat_model_path(),
        "fp32": load_model("frozen", "fp32").paths[0],
        "our int8": load_model("frozen", "int8").paths[0],
    }
    sessions = {name: open_session(path, 1, ENCODER_INPUTS, 1, "encoder") for name, path in files.items()}
    seconds: dict[str, list[float]] = {name: [] for name in files}
    for silence in load_bundled_set("bundled").silences:
        window, stream = read_window(silence, after_s=0.2), LogMelStream()
        stream.append(pcm_to_floats(window.samples))
        inputs = {"input_features": stream.snapshot(0.2, False).log_mel()[None]}
        for name, session in sessions.items():
            began = time.perf_counter()
            session.run(None, inputs)
            seconds[name].append(time.perf_counter() - began)
    reference = median(seconds["Pipecat's int8 file"])
    for name, took in seconds.items():
        print(f"{name:20} {median(took) * 1000:5.1f} ms  {reference / median(took):.2f}x")


if __name__ == "__main__":
    main()
