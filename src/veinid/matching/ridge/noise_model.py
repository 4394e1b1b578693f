"""The fixed patterns that a set of references has shown, on any sensor and in any period.

Patterns are added and never changed, and each image selects the pattern that it shows. So images from another sensor,
or from after a cleaning, do not affect how an earlier image is denoised.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from veinid.matching.ridge.fixed_pattern_noise import MIN_HANDS, NoisePattern, find_hands_with_pattern
from veinid.matching.ridge.params import RidgeParams
from veinid.matching.ridge.template import get_frame_size, rebuild_template

HISTORY_LENGTH = 2000  # the most recent templates, which are searched for patterns
WINDOW_SIZES = (40, 16, 6)  # consecutive hands; a short window finds a pattern soon after it appears
MAX_IMAGES_PER_HAND = 2
REFINEMENT_FACTOR = 1.5  # a known pattern is estimated again from this many times more hands
# Fitted to the development halves, clean and with five kinds of sensor artifact.
MIN_TEMPLATE_CORRELATION = 0.2  # of a template with a pattern that it shows
MIN_RELATIVE_CORRELATION = 0.8  # of another estimate of the pattern that correlates best
MIN_SAME_PATTERN_CORRELATION = 0.9


@dataclass(frozen=True)
class SensorNoiseModel:
    """The known patterns, in the order in which they were found."""

    patterns: tuple[NoisePattern, ...]
    params: RidgeParams

    @classmethod
    def fit(cls, hands: Sequence[str], templates: Sequence[np.ndarray], params: RidgeParams) -> Self:
        """Return the model of `templates`, which are in the order of capture. `hands` gives the hand of each."""
        return cls((), params).update(hands, templates, len(hands))

    def update(self, hands: Sequence[str], templates: Sequence[np.ndarray], new_count: int) -> Self:
        """Return the model with the further patterns that the last `new_count` of `templates` reveal."""
        model = self
        for window in _iter_windows(hands[-HISTORY_LENGTH:], templates[-HISTORY_LENGTH:], new_count):
            indices = find_hands_with_pattern([hand_templates[0] for hand_templates in window])
            if indices and (pattern := model._estimate_new_pattern([window[index] for index in indices])):
                model = replace(model, patterns=(*model.patterns, pattern))
        return model

    def select_pattern(self, template: np.ndarray) -> NoisePattern | None:
        """Return the pattern that `template` shows, if any. Of several estimates, that from the most hands is best."""
        correlations = {
            pattern: pattern.correlate_with_template(template)
            for pattern in self.patterns
            if pattern.frame_size == get_frame_size(template)
        }
        limit = max(MIN_TEMPLATE_CORRELATION, MIN_RELATIVE_CORRELATION * max(correlations.values(), default=0))
        candidates = [pattern for pattern, correlation in correlations.items() if correlation >= limit]
        return max(candidates, key=lambda pattern: (pattern.hand_count, correlations[pattern]), default=None)

    def denoise(self, template: np.ndarray) -> np.ndarray:
        """Return `template` without its pattern, or unchanged if it shows none."""
        pattern = self.select_pattern(template)
        return rebuild_template(template, *pattern.subtract_from(template), self.params) if pattern else template

    def _estimate_new_pattern(self, templates_by_hand: list[list[np.ndarray]]) -> NoisePattern | None:
        """Return the pattern that the hands share, unless the model has an estimate of it that is about as good."""
        residuals, known_hand_count = [], 0
        for template, *_ in templates_by_hand:
            residuals.append(template.copy())
            if known_pattern := self.select_pattern(template):
                residuals[-1]["detail"], _ = known_pattern.subtract_from(template)
                known_hand_count = max(known_hand_count, known_pattern.hand_count)
        is_refinement = len(templates_by_hand) >= REFINEMENT_FACTOR * known_hand_count
        if not is_refinement and not find_hands_with_pattern(residuals):
            return None
        pattern = NoisePattern.estimate(templates_by_hand)
        is_known = any(
            known.frame_size == pattern.frame_size
            and REFINEMENT_FACTOR * known.hand_count > pattern.hand_count
            and known.correlate_with_pattern(pattern) >= MIN_SAME_PATTERN_CORRELATION
            for known in self.patterns
        )
        return None if is_known else pattern


def _iter_windows(
    hands: Sequence[str], templates: Sequence[np.ndarray], new_count: int
) -> Iterator[list[list[np.ndarray]]]:
    """Yield the templates of windows of consecutive hands of one frame size, covering the last `new_count`."""
    templates_by_size: dict[tuple[int, ...], dict[str, list[np.ndarray]]] = defaultdict(lambda: defaultdict(list))
    new_hand_counts = {}
    for age, (hand, template) in enumerate(zip(hands[::-1], templates[::-1], strict=True)):
        if any(frame_size := get_frame_size(template)):
            templates_by_size[frame_size][hand].append(template)
            if age < new_count:
                new_hand_counts[frame_size] = len(templates_by_size[frame_size])
    for frame_size, new_hand_count in new_hand_counts.items():
        history = [hand_templates[:MAX_IMAGES_PER_HAND] for hand_templates in templates_by_size[frame_size].values()]
        for window_size in sorted({min(size, len(history)) for size in WINDOW_SIZES}, reverse=True):
            for start in range(0, new_hand_count if window_size >= MIN_HANDS else 0, window_size):
                yield history[min(start, len(history) - window_size) :][:window_size]
