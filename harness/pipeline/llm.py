"""A simulated LLM: nothing but its latency."""

import asyncio

from harness.base.events import Event
from harness.pipeline.recorder import EventLog


class SimulatedLLM:
    """Starts on `eager` or `commit`, holds the reply until the commit, drops it on `cancel` or a new turn."""

    def __init__(self, latency: float, log: EventLog) -> None:
        self._latency = latency
        self._log = log
        self._generating: asyncio.TimerHandle | None = None
        self._ready = False
        self._committed = False
        self._settled = asyncio.Event()
        self._settled.set()
        log.listeners.append(self._react)

    async def finish(self) -> None:
        """Wait for a committed reply to be heard."""
        await self._settled.wait()
        self._drop()

    def _react(self, event: Event) -> None:
        match event:
            case {"event": "eager"}:
                self._start()
            case {"event": "commit", "confirmed": confirmed}:
                if not (confirmed and (self._generating or self._ready)):
                    self._start()
                self._committed = True
                self._settled.clear()
                self._speak_if_free()
            case {"event": "cancel" | "turn_start"}:
                self._drop()

    def _start(self) -> None:
        self._drop()
        self._generating = asyncio.get_running_loop().call_later(self._latency, self._become_ready)

    def _become_ready(self) -> None:
        self._generating, self._ready = None, True
        self._log.add("reply_ready")
        self._speak_if_free()

    def _speak_if_free(self) -> None:
        if self._ready and self._committed:
            self._log.add("reply_heard")
            self._drop()

    def _drop(self) -> None:
        if self._generating:
            self._generating.cancel()
        self._generating, self._ready, self._committed = None, False, False
        self._settled.set()
