"""Settings of the streaming analyzer."""

from pathlib import Path
from typing import Any, Literal, Self

from pipecat.audio.turn.base_turn_analyzer import BaseTurnParams
from pydantic import ConfigDict, Field

from analyzers.errors import AnalyzerError
from analyzers.models import load_model, load_rule_file
from analyzers.rules import MAX_BACKSTOP_S, Precision, Rule

Cadence = Literal["decisions", "continuous"]


class StreamingEOTParams(BaseTurnParams):
    """The rule, the model it belongs to, and how the encoder is run.

    Attributes:
        model: The model whose files the analyzer loads when given none.
        precision: The encoder's precision, if not that model's default.
        rule: Thresholds. Defaults to the model's `far10`.
        stop_secs: The backstop, if not the rule's: silence that ends the turn whatever the model says.
        vad_stop_secs: The VAD's `stop_secs`, outside a pipeline. In one, the VAD's own is used.
        cadence: `decisions` runs the encoder only where the rule needs it; `continuous` every 320 ms too.
        worker: Whether the encoder runs off the event loop.
        threads: onnxruntime threads for the encoder.
        wait_s: How long the VAD's stop waits for the encoder. A later result is taken when it comes.
        max_defer_s: In `continuous`, how long a decision waits before it scores an earlier window.
    """

    model_config = ConfigDict(extra="forbid")

    model: str = "published"
    precision: Precision | None = None
    rule: Rule | None = None
    stop_secs: float = Field(default=3.0, gt=0, le=MAX_BACKSTOP_S)
    vad_stop_secs: float = Field(default=0.2, ge=0)
    cadence: Cadence = "decisions"
    worker: bool = True
    threads: int = Field(default=1, ge=1)
    wait_s: float = Field(default=0.05, ge=0)
    max_defer_s: float = Field(default=0.08, ge=0)

    def model_post_init(self, context: Any) -> None:
        if self.rule and "stop_secs" not in self.model_fields_set:
            self.stop_secs = self.rule.backstop_s

    @classmethod
    def from_rule(
        cls,
        rule: str | Path = "far10",
        eager: str | None = None,
        *,
        model: str | Path | None = None,
        precision: Precision | None = None,
        **settings: Any,
    ) -> Self:
        """Settings for a named rule or a rule file.

        Args:
            rule: `far5`, `far10`, `far15`, `one_shot`, or a `.json` file from `replay fit`.
            eager: One of that rule's eager tables, such as `far15_gen30`.
            model: Whose tables to use: `published` unless the rule file names another.
            precision: The encoder's precision, if not the model's default.
            **settings: Any other field.
        """
        if isinstance(rule, Path) or rule.endswith(".json"):
            if eager:
                raise AnalyzerError("a rule file holds its own eager thresholds; leave out `eager`")
            thresholds, found = load_rule_file(Path(rule), load_model(model, precision) if model else None)
            if precision and precision != found.precision:
                thresholds, found = load_rule_file(Path(rule), load_model(found.reference, precision))
        else:
            found = load_model(model or "published", precision)
            thresholds = found.rule(rule, eager)
        return cls(model=found.reference, precision=found.precision, rule=thresholds, **settings)
