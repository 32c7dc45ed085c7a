"""Learns a scorer: ridge regressions that start from the model's own score and shrink towards it.

Every score that a threshold is chosen on, or a figure reported from, comes from a scorer that has not seen
that conversation. What a scorer may not see is a set of folds, called `without`.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import expit

from analyzers.models import Model, load_model
from analyzers.scorer import (
    Familiarity,
    Linear,
    Scorer,
    WordWeights,
    faded,
    log_odds,
    packed,
    unpacked,
    word_features,
)
from harness.evaluating.scores import Flags, Numbers, auc
from harness.fitting.hearing import Heard, Indices

Without = frozenset[int]

# From the most shrunk to the least.
AUDIO_PENALTIES = (3000.0, 1000.0, 300.0, 100.0, 30.0, 10.0)
_PENALTIES = (10000.0, *AUDIO_PENALTIES)
_WORD_PENALTIES = (10.0, 3.0, 1.0, 0.3)
# These hold over 90 % of the vectors' variance, and a penalty leaves nothing of the rest.
_COMPONENTS = 128
# A word that few conversations have is no use to the next, and may be somebody's name.
_LEAST_CONVERSATIONS = 3
_LEAST_SLOPE = 0.2
# The share of its gain in AUC that a scorer gives up to be shrunk further.
_GAIN_GIVEN_UP = 0.2
# Speech is familiar down to this quantile of the set's own, and unfamiliar this many deviations below it.
_FAMILIAR_QUANTILE, _FADING = 0.15, 1.4
# A score is raised only this many deviations or more from every other kind. Most of the harm to other
# callers comes from raising theirs, which is also what cuts them off.
_RAISED_FROM = 2.5
# A kind of speech that is nearer than this many deviations is part of the set, not another kind.
_LEAST_APART = 2.0


def ridge_logistic(
    design: Numbers | sparse.csr_array, is_end: Flags, weights: Numbers, offset: Numbers, penalties: Numbers
) -> Numbers:
    """The coefficients that, added to `offset`, best predict the labels."""
    # Each column in units of its own curvature, with which the search takes about ten steps.
    scale = (0.2 * (weights @ (design * design)) + penalties) ** -0.5

    def loss_and_gradient(scaled: Numbers) -> tuple[float, Numbers]:
        coefficients = scaled * scale
        odds = offset + design @ coefficients
        loss = weights @ _losses(odds, is_end) + penalties @ coefficients**2 / 2
        return loss, ((weights * (expit(odds) - is_end)) @ design + penalties * coefficients) * scale

    return minimize(loss_and_gradient, np.zeros(len(scale)), jac=True, method="L-BFGS-B", tol=1e-4).x * scale


def _losses(odds: Numbers, is_end: Flags) -> Numbers:
    # Several times as quick as logaddexp.
    return np.log1p(np.exp(-np.abs(odds))) + np.maximum(odds, 0) - odds * is_end


class Components:
    """The main directions of a set's standardised vectors, and a constant, as the columns of `design`."""

    def __init__(self, pooled: NDArray[np.floating]) -> None:
        self.mean, self.deviation = pooled.mean(axis=0, dtype=float), pooled.std(axis=0, dtype=float) + 1e-6
        self.standardised = (pooled - self.mean) / self.deviation
        self._axes = np.linalg.eigh(self.standardised.T @ self.standardised)[1][:, -_COMPONENTS:]
        self.design = np.column_stack([self.standardised @ self._axes, np.ones(len(pooled))])

    def penalties(self, penalty: float) -> Numbers:
        return np.append(np.full(_COMPONENTS, penalty), 1.0)

    def linear(self, coefficients: Numbers) -> Linear:
        return self.unstandardised(self._axes @ coefficients[:-1], coefficients[-1])

    def unstandardised(self, weights: Numbers, bias: float) -> Linear:
        weights = weights / self.deviation
        return Linear(weights=packed(weights), bias=round(bias - weights @ self.mean, 6))


@dataclass(frozen=True)
class Learned:
    """A scorer, with log-odds as (stops, points) that are out of sample for every stop."""

    scorer: Scorer | None
    odds: Numbers


@dataclass(frozen=True)
class Start:
    """The score to start from, at each of the VAD's stops.

    Attributes:
        scorer: Gives it in a bot. None for the model's own.
        odds: As a model that had not heard the conversation would give it.
        known: Whether the model was trained on the conversation.
    """

    scorer: Scorer | None
    odds: Numbers
    known: Flags

    def unlearned(self, points: int) -> Learned:
        return Learned(self.scorer, np.tile(self.odds[:, None], points))


def find_start(model: Model, heard: Heard) -> Start:
    """A model is too sure of what it was trained on, so its folds or else its classifier score that."""
    marks = heard.marks[heard.row]
    known, odds = np.isin(marks, model.card.conversations), log_odds(heard.p_end[:, 0])
    if known.any() and not model.card.folds:
        return Start(Scorer(start="classifier"), log_odds(heard.p_base), known)
    for fold in model.card.folds:
        assert fold.scorer.audio
        unheard = fold.scorer.slope * log_odds(heard.p_base) + fold.scorer.audio(heard.pooled)
        odds = np.where(np.isin(marks, fold.conversations), unheard, odds)
    return Start(None, odds, known)


def _kinds(model: Model) -> dict[str, str]:
    """Its own, or a built-in model's with the same encoder and window. Other vectors would mislead."""
    cards = (model.card, *(load_model(name).card for name in ("conversation", "frozen")))
    alike = (
        each for each in cards if (each.encoder, each.window_s) == (model.card.encoder, model.card.window_s)
    )
    return next((each.kinds for each in alike if each.kinds), {})


class Learner:
    """`folds` and `weights` have an entry for each row of `heard`."""

    def __init__(
        self, model: Model, heard: Heard, points: Sequence[float], folds: Indices, weights: Numbers
    ) -> None:
        self.start = find_start(model, heard)
        self._folds, self._weights = folds[heard.row], weights[heard.row] * heard.labelled
        self._is_end, self._points = heard.stops.is_end, len(points)
        self._components = Components(heard.pooled)
        self._familiar, self._familiarity = self._tell_apart(model)
        # The model has already learned from those that it knows.
        self._audio_weights = self._weights if self.start.scorer else self._weights * ~self.start.known
        slope, _ = self._calibration(self.start.odds, self._weights)
        self._slope = round(float(np.clip(slope, _LEAST_SLOPE, 1)), 3)
        self._audio = cache(self._fit_audio)

        texts, self._text_at = heard.transcripts(points)
        said = [word_features(text) for text in texts]
        self._hashes = np.array(sorted(set().union(*said)), int)
        columns = np.searchsorted(self._hashes, [feature for each in said for feature in each])
        starts = np.cumsum([0, *map(len, said)])
        self._said = sparse.csr_array(
            (np.ones(len(columns)), columns, starts), (len(said), len(self._hashes))
        )
        # Words are learned as they stand at a stop's last decision.
        lasts_s = (heard.stops.over_s - heard.stops.began_s)[:, 0]
        self._last_text = self._text_at[
            np.arange(len(lasts_s)), (np.searchsorted(points, lasts_s) - 1).clip(0)
        ]
        self._groups = np.unique([each.group for each in heard.silences], return_inverse=True)[1][heard.row]

    def candidates(self, without: Without, words: bool) -> Iterator[Learned]:
        """What the audio supports, which may be nothing; then that with words, if they predict better."""
        scorer, odds = self.start.scorer or Scorer(), self.start.odds
        tried = ((penalty, self._audio_odds(without, penalty)) for penalty in _PENALTIES)
        if self._audio_weights.any() and (best := self._best(tried, odds, without, self._audio_weights)):
            penalty, scale, odds = self._most_shrunk(best[1], without)
            audio, slope = self._components.linear(scale * self._audio(without, penalty)), scale * self._slope
            scorer = Scorer(start=scorer.start, slope=round(slope, 6), audio=audio)
            yield self._faded(scorer, np.tile(odds[:, None], self._points))
        else:
            yield self.start.unlearned(self._points)
        if words and len(self._hashes) and (learned := self._with_words(scorer, odds, without)):
            yield learned

    def _faded(self, scorer: Scorer, odds: Numbers) -> Learned:
        """With what was learned kept only for familiar speech."""
        start, margins = scorer.slope * self.start.odds[:, None], [each.margin for each in self._familiar]
        kept = faded(odds - start, self._familiarity[:, None], margins)
        return Learned(scorer.model_copy(update={"familiar": self._familiar}), start + kept)

    def _parts(self, without: Without) -> Iterator[tuple[Flags, Without]]:
        """The stops of each fold, and the folds that their scorer must not see."""
        return ((self._folds == fold, without | {fold}) for fold in np.unique(self._folds).tolist())

    def _seen(self, without: Without) -> Flags:
        return ~np.isin(self._folds, list(without))

    def _calibration(self, odds: Numbers, weights: Numbers) -> tuple[float, float]:
        """The slope and bias with which these log-odds best predict the labels."""
        line = np.column_stack([odds, np.ones(len(odds))])
        steeper, bias = ridge_logistic(line, self._is_end, weights, odds, np.ones(2))
        return 1 + steeper, bias

    def _best(
        self, tried: Iterator[tuple[float, Numbers]], start: Numbers, without: Without, weights: Numbers
    ) -> tuple[float, Numbers] | None:
        """The penalty with the least loss and its odds, if they beat the start's by over a standard error.

        The start is given its best slope and bias first, so that only a better ranking counts.
        """
        weights = weights * self._seen(without)
        best, least = None, float("inf")
        for penalty, odds in tried:
            if (loss := float(weights @ _losses(odds, self._is_end))) >= least:
                break
            best, least = (penalty, odds), loss
        assert best
        slope, bias = self._calibration(start, weights)
        gains = weights * (_losses(slope * start + bias, self._is_end) - _losses(best[1], self._is_end))
        return best if gains.sum() > np.linalg.norm(gains) else None

    def _most_shrunk(self, best: Numbers, without: Without) -> tuple[float, float, Numbers]:
        """The first penalty that ranks nearly as well as `best`, the scale that calibrates it, and its odds.

        The last of the gain comes from what is peculiar to these callers, and costs others the most.
        """
        weights = self._audio_weights * self._seen(without)

        def ranking(odds: Numbers) -> float:
            return auc(odds[weights > 0], self._is_end[weights > 0]) or 0.0

        enough = ranking(best) - _GAIN_GIVEN_UP * max(0, ranking(best) - ranking(self.start.odds))
        tried = ((penalty, self._audio_odds(without, penalty)) for penalty in _PENALTIES)
        penalty, odds = next(each for each in tried if ranking(each[1]) >= enough)
        scale = float(np.clip(self._calibration(odds, weights)[0], 1, 1 / self._slope))
        return penalty, scale, scale * odds

    def _fit_audio(self, without: Without, penalty: float) -> Numbers:
        weights, offset = self._audio_weights * self._seen(without), self._slope * self.start.odds
        design, penalties = self._components.design, self._components.penalties(penalty)
        return ridge_logistic(design, self._is_end, weights, offset, penalties)

    def _audio_odds(self, without: Without, penalty: float) -> Numbers:
        odds = self._slope * self.start.odds
        for stops, unseen in self._parts(without):
            odds[stops] += self._components.design[stops] @ self._audio(unseen, penalty)
        return odds

    def _with_words(self, scorer: Scorer, audio: Numbers, without: Without) -> Learned | None:
        said = self._said[self._last_text]
        line = np.column_stack([audio, np.ones(len(audio))]) * (self._last_text > 0)[:, None]
        design = sparse.hstack([said, line], format="csr")

        @cache
        def fitted(unseen: Without, penalty: float) -> Numbers:
            seen = self._seen(unseen)
            by_group = sparse.csr_array((seen.astype(float), (self._groups, np.arange(len(seen))))) @ said
            common = np.append((by_group > 0).sum(axis=0) >= _LEAST_CONVERSATIONS, [True, True])
            penalties = np.append(np.full(common.sum() - 2, penalty), [1.0, 1.0])
            coefficients = np.zeros(len(common))
            coefficients[common] = ridge_logistic(
                design[:, common], self._is_end, self._weights * seen, audio, penalties
            )
            return coefficients.round(3)

        def odds_at(texts: Indices, penalty: float) -> Numbers:
            odds = np.tile(audio[:, None], texts.shape[1])
            for stops, unseen in self._parts(without):
                weights, own = fitted(unseen, penalty), texts[stops]
                added = (self._said @ weights[:-2])[own] + weights[-2] * audio[stops, None] + weights[-1]
                odds[stops] += (own > 0) * added
            return odds

        tried = ((penalty, odds_at(self._last_text[:, None], penalty)[:, 0]) for penalty in _WORD_PENALTIES)
        if not (best := self._best(tried, audio, without, self._weights)):
            return None
        *weights, slope, bias = fitted(without, best[0]).tolist()
        hashed = {key: weight for key, weight in zip(self._hashes.tolist(), weights, strict=True) if weight}
        words = WordWeights(slope=slope, bias=bias, hashed=hashed)
        return self._faded(scorer.model_copy(update={"words": words}), odds_at(self._text_at, best[0]))

    def _tell_apart(self, model: Model) -> tuple[tuple[Familiarity, ...], Numbers]:
        """A discriminant between the set and each other kind of speech, and what they make of each stop."""
        components, everything = self._components, frozenset[int]()
        vectors = components.standardised
        kinds = np.reshape([unpacked(each) for each in _kinds(model).values()], (-1, vectors.shape[1]))
        others = (kinds - components.mean) / components.deviation

        def discriminants(seen: Flags) -> Numbers:
            """(elements, kinds): 0 at the other kind's mean, and 1 at the set's."""
            apart = (vectors[seen].mean(axis=0) - others).T
            spread = np.cov(vectors[seen], rowvar=False, bias=True) + np.eye(vectors.shape[1])
            weights = np.linalg.solve(spread, apart)
            return weights / np.maximum((weights * apart).sum(axis=0), 1e-9)

        def biases(weights: Numbers) -> Numbers:
            return -(others * weights.T).sum(axis=1)

        placed = np.zeros((len(vectors), len(others)))
        for stops, unseen in self._parts(everything):
            if self._seen(unseen).any():
                weights = discriminants(self._seen(unseen))
                placed[stops] = vectors[stops] @ weights + biases(weights)
        deviation = placed.std(axis=0)
        width = _FADING * deviation + 1e-3
        zero = np.quantile(placed, _FAMILIAR_QUANTILE, axis=0) - width
        weights = discriminants(self._seen(everything))
        slopes, offsets = (weights / width).T, (biases(weights) - zero) / width
        margins = ((_RAISED_FROM * deviation - zero) / width).clip(0).round(3)
        apart = np.flatnonzero(placed.mean(axis=0) > _LEAST_APART * deviation)
        familiar = tuple(
            Familiarity(**dict(components.unstandardised(slopes[kind], offsets[kind])), margin=margins[kind])
            for kind in apart
        )
        return familiar, ((placed - zero) / width)[:, apart]
