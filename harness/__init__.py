"""How it is measured: replay, store, score and show. The Python API is `harness.api`."""

import os

# Newer onnxruntime builds report usage to their maker, and keep a session file in the temporary folder.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
