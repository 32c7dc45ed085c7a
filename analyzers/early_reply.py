"""A reply that is started before the turn ends, and the watch that keeps it honest.

It is spoken only if it still exists and was made from exactly what the LLM would be given when the turn
ends. Pipecat tells a strategy neither, so both are read from the aggregator and the LLM themselves.
"""

import asyncio
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from loguru import logger
from pipecat.expressive.perception import PerceptionSignal, format_perception
from pipecat.frames import frames
from pipecat.frames.frames import Frame, LLMContextFrame
from pipecat.processors.frame_processor import FrameProcessor, FrameProcessorSetup
from pipecat.turns.types import UserTurnSpeculation
from pipecat.turns.user_stop import BaseUserTurnStopStrategy
from pipecat.turns.user_stop.eager_match_policy import EagerMatchPolicy

from analyzers.compat import aggregator_adds_transcripts, llm_alone_ends_turns, merged_perception

# The longest that a withdrawal waits for the LLM to take up what it withdraws.
_DELIVERY_S = 1.0
# The longest that a request from the assistant aggregator takes to reach the LLM.
_ON_ITS_WAY_S = 0.05
_ENDS_A_REPLY = (
    frames.InterruptionFrame,
    frames.VADUserStartedSpeakingFrame,
    frames.UserStartedSpeakingFrame,
)
_HARMLESS = (frames.SystemFrame, frames.HeartbeatFrame, frames.LLMContextUserTurnFrame)


class EarlyReply:
    """A strategy's one speculation at a time. Without a user aggregator it is only announced.

    Attributes:
        answered: The words of the speculation in flight, if there is one.
    """

    def __init__(
        self, strategy: BaseUserTurnStopStrategy, policy: EagerMatchPolicy, timeout_s: float
    ) -> None:
        self.answered: str | None = None
        self._strategy = strategy
        self._policy = policy
        self._timeout_s = timeout_s
        self._expiry: asyncio.TimerHandle | None = None
        self._confirmed = False
        self._possible = True

    def question(self, finals: str, needs_words: bool) -> str | None:
        """What a speculation would answer now, given the strategy's transcripts; None if none may start."""
        return finals if self._possible and (finals or not needs_words) else None

    async def start(self, question: str) -> None:
        self.answered = question
        self._expiry = asyncio.get_running_loop().call_later(
            self._timeout_s, lambda: self._strategy.create_task(self.withdraw())
        )
        await self._strategy.start_user_turn_speculation(self._speculation(question))

    async def confirm(self, finals: str) -> bool:
        """Whether the reply answers the turn. One that doesn't is withdrawn."""
        await self._delivered()
        if self.answered is not None and self._stands(finals):
            self._confirmed = True
            self._stop_expiry()
        else:
            await self.withdraw()
        return self._confirmed

    async def end_turn(self) -> None:
        if self._confirmed:
            self.forget()
        await self.withdraw()

    async def withdraw(self) -> None:
        await self._delivered()
        if self.answered is not None:
            self.forget()
            await self._strategy.cancel_user_turn_speculation()

    async def note_cancel(self, frame: Frame) -> None:
        """Someone else has withdrawn it."""
        self.forget()

    async def note_request(self) -> None:
        """A speculation was sent to an LLM."""
        self._give_up("its user aggregator was not found")
        await self.withdraw()

    def forget(self) -> None:
        self.answered, self._confirmed = None, False
        self._stop_expiry()

    def close(self) -> None:
        self.forget()

    def _speculation(self, question: str) -> UserTurnSpeculation:
        return UserTurnSpeculation(text=question)

    def _stands(self, finals: str) -> bool:
        return self._policy.matches(self.answered or "", finals)

    async def _delivered(self) -> None:
        """Returns once a withdrawal can't overtake the request."""

    def _give_up(self, because: str) -> None:
        if self._possible:
            logger.warning(f"{self._strategy}: no early replies in this call, because {because}")
        self._possible = False

    def _stop_expiry(self) -> None:
        if self._expiry:
            self._expiry.cancel()


class _Prompt(NamedTuple):
    """What an LLM is given, copied: the user's last message, and the context before it."""

    message: str
    context: object


class WatchedReply(EarlyReply):
    """The same in a bot, where a user aggregator sends it to an LLM service that holds the reply."""

    def __init__(self, *settings: Any, aggregator: Any, setup: FrameProcessorSetup) -> None:
        super().__init__(*settings)
        self._aggregator = aggregator
        self._expressive = setup.enable_expressive_conversation
        self._perception: list[PerceptionSignal] | None = None
        self._perception_is_known = True
        self._other_requests: set[int] = set()
        self._running_tools: set[str] = set()
        self._assistant_asked_at = 0.0
        self._request: LLMContextFrame | None = None
        self._prompt: _Prompt | None = None
        self._taken_up = asyncio.Event()
        self._llm: Any = None
        self._llm_settings: object = None
        self._lost = self._releasing = self._answer_owed = False

        self._handlers: list[tuple[FrameProcessor, str, Callable[..., Any]]] = [
            (aggregator, "on_before_process_frame", self._aggregator_takes),
            (aggregator, "on_before_push_frame", self._aggregator_pushes),
            (aggregator, "on_user_turn_stopped", self._answer_if_owed),
        ]
        # By their methods, since importing these classes would slow a pipeline that has none of them.
        everything = list(_processors(setup.pipeline_worker.pipeline))
        llms = [each for each in everything if hasattr(each, "run_function_calls")]
        for llm in llms:
            self._handlers += [
                (llm, "on_before_process_frame", self._llm_takes),
                (llm, "on_after_process_frame", self._llm_is_done),
                (llm, "on_before_push_frame", self._llm_pushes),
            ]
        for each in everything:
            if each is not aggregator and getattr(each, "context", None) is aggregator.context:
                self._handlers.append((each, "on_before_push_frame", self._assistant_pushes))
        for processor, event, handler in self._handlers:
            processor.add_event_handler(event, handler)
        self._obstacle = "" if llms else "its pipeline has no LLM service to hold one back"
        if llm_alone_ends_turns():
            self._obstacle = "with `stop_mode` FIRST, the LLM's verdict on one would end the turn early"

    def question(self, finals: str, needs_words: bool) -> str | None:
        if self._obstacle:
            self._give_up(self._obstacle)
        # Behind another request, a speculation could neither be withdrawn nor know the context it will meet.
        busy = self._other_requests or time.monotonic() < self._assistant_asked_at + _ON_ITS_WAY_S
        # A running tool speaks through the LLM service, which would hold that back with the reply.
        if busy or self._running_tools or not self._possible or not self._perception_is_known:
            return None
        return self._message() if self._aggregator.aggregation_string() else None

    async def start(self, question: str) -> None:
        self._prompt = self._next_prompt()
        self._taken_up.clear()
        self._lost = self._releasing = False
        await super().start(question)

    async def end_turn(self) -> None:
        # A confirmed reply is checked once more, as the frame that releases it leaves the aggregator.
        if not self._confirmed:
            await self.withdraw()

    async def note_cancel(self, frame: Frame) -> None:
        if self._request and frame.id < self._request.id:  # meant for an earlier one, so ours is still held
            await self.withdraw()
        self.forget()

    async def note_request(self) -> None:
        pass

    def forget(self) -> None:
        # The turn may already be ending in the belief that it has its answer.
        self._answer_owed |= self._confirmed
        self._request = None
        super().forget()

    def close(self) -> None:
        super().close()
        for processor, event, handler in self._handlers:
            processor.remove_event_handler(event, handler)

    def _speculation(self, question: str) -> UserTurnSpeculation:
        text = "" if aggregator_adds_transcripts() else self._aggregator.aggregation_string()
        return UserTurnSpeculation(text=text, perception=self._perception)

    def _stands(self, finals: str = "") -> bool:
        if self._lost or not self._prompt or not self._taken_up.is_set():
            return False
        now = self._next_prompt()
        return (
            self._policy.matches(self._prompt.message, now.message)
            and self._prompt.context == now.context
            and self._llm_settings == _copied(vars(self._llm.settings))
            and not self._llm.has_queued_frame(frames.LLMUpdateSettingsFrame)
        )

    async def _delivered(self) -> None:
        # A withdrawal is a system frame and jumps the queue. The reply would then be made and spoken.
        if self._request and not self._taken_up.is_set():
            with suppress(TimeoutError):
                await asyncio.wait_for(self._taken_up.wait(), _DELIVERY_S)

    def _message(self) -> str:
        words = self._aggregator.aggregation_string()
        return f"{format_perception(self._perception)} {words}" if self._perception else words

    def _next_prompt(self) -> _Prompt:
        context = self._aggregator.context
        return _prompt(self._message(), context.messages, context)

    def _aggregator_takes(self, _: Any, frame: Frame) -> None:
        """Follow how the user sounded, which the aggregator keeps to itself and drops with the words."""
        if not self._expressive or not isinstance(frame, frames.TranscriptionFrame):
            return
        if not self._aggregator.aggregation_string():
            self._perception = None
            # With no words to go with it, we couldn't tell if it were dropped.
            self._perception_is_known &= bool(frame.text.strip() or not frame.perception)
        if frame.perception:
            self._perception = merged_perception(self._perception, frame.perception)

    async def _aggregator_pushes(self, _: Any, frame: Frame) -> None:
        if isinstance(frame, LLMContextFrame) and frame.speculation and self.answered and not self._request:
            self._request = frame
        elif isinstance(frame, frames.UserStoppedSpeakingFrame):
            await self._release()
        elif isinstance(frame, _ENDS_A_REPLY) or not isinstance(frame, _HARMLESS):
            # Withdrawn first, or the frame would wait behind the reply and be dropped with it. Pipecat would
            # also answer resumed speech with an interruption that it doesn't otherwise send.
            await self.withdraw()
        if isinstance(frame, LLMContextFrame) and frame is not self._request:
            self._other_requests.add(frame.id)
            self._answer_owed = False
        elif isinstance(frame, frames.LLMContextUserTurnFrame) and not frame.speculation:
            self._perception_is_known = True

    async def _release(self) -> None:
        if self._confirmed and self._stands():
            self.forget()
            self._releasing, self._answer_owed = True, False
        await self.withdraw()

    async def _answer_if_owed(self, _: Any, strategy: Any, message: Any) -> None:
        owed, self._answer_owed = self._answer_owed, False
        if owed and message.content:
            await self._aggregator.push_context_frame()

    async def _assistant_pushes(self, _: Any, frame: Frame) -> None:
        if isinstance(frame, LLMContextFrame):
            self._assistant_asked_at = time.monotonic()
            await self.withdraw()

    def _llm_takes(self, llm: Any, frame: Frame) -> None:
        if isinstance(frame, LLMContextFrame) and frame.speculation and self._request:
            *earlier, last = frame.context.messages
            if (
                _prompt(isinstance(last, dict) and last.get("content"), earlier, frame.context)
                != self._prompt
            ):
                self._give_up("something changes the context on its way to the LLM")
                self._lost = True
            self._llm, self._llm_settings = llm, _copied(vars(llm.settings))
            self._taken_up.set()
        elif isinstance(frame, LLMContextFrame):
            self._other_requests.add(frame.id)
            self._lost = True
        elif isinstance(frame, frames.InterruptionFrame):
            self._other_requests.clear()
            self._lost |= self._taken_up.is_set()
        elif isinstance(frame, frames.UserStoppedSpeakingFrame):
            self._releasing = False

    def _llm_is_done(self, _: Any, frame: Frame) -> None:
        self._other_requests.discard(frame.id)

    async def _llm_pushes(self, _: Any, frame: Frame) -> None:
        if isinstance(frame, frames.FunctionCallInProgressFrame):
            self._running_tools.add(frame.tool_call_id)
        elif isinstance(frame, frames.FunctionCallResultFrame | frames.FunctionCallCancelFrame):
            if getattr(getattr(frame, "properties", None), "is_final", True):
                self._running_tools.discard(frame.tool_call_id)
        elif isinstance(frame, frames.UserTurnResponseCancelFrame | frames.ErrorFrame):
            self._lost |= self._taken_up.is_set()
            if self._releasing:  # it gave the reply up, say for a function call, with the release on its way
                self._releasing = False
                await self._aggregator.push_context_frame()


def _prompt(message: Any, earlier: list[Any], context: Any) -> _Prompt:
    tools = getattr(context.tools, "standard_tools", None), getattr(context.tools, "custom_tools", None)
    return _Prompt(message, _copied([earlier, *tools, context.tool_choice]))


def _copied(value: Any) -> Any:
    """Shows a later change in place. Unlike a deep copy, it equals its original whatever that holds."""
    if isinstance(value, dict):
        return {key: _copied(each) for key, each in value.items()}
    return [_copied(each) for each in value] if isinstance(value, list) else value


def _processors(processor: FrameProcessor) -> Iterator[FrameProcessor]:
    yield processor
    for inner in processor.processors:
        yield from _processors(inner)
