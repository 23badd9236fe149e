"""A model's loss on a stream of rows, and whether it has risen."""

from typing import Any

import numpy as np

WINDOW = 2000
LATEST = 200
FALSE_ALARM = 1e-4  # ADWIN's delta.
LEAST_RISE = 0.02  # Of the loss. A smaller one, however certain, can wait for the period.
LOSS_LIMIT = 10.0  # ADWIN's bound is for bounded values.


class RollingLoss:
    def __init__(self) -> None:
        from river import drift, stats, utils  # Takes a second or two.

        self._detector: Any = drift.ADWIN(delta=FALSE_ALARM)
        self._mean: Any = utils.Rolling(stats.Mean, window_size=WINDOW)
        self._latest: Any = utils.Rolling(stats.Mean, window_size=LATEST)
        self.value: float | None = None

    def add(self, log_likelihoods: np.ndarray, counts: np.ndarray) -> bool:
        """Whether the loss has risen."""
        seen, risen = counts > 0, False
        losses = np.fmin(-log_likelihoods[seen] / counts[seen], LOSS_LIMIT)
        for loss, count in zip(losses.tolist(), counts[seen].tolist(), strict=True):
            usual, variance = (
                self._detector.estimation,
                self._detector.variance / max(self._detector.width, 1),
            )
            self._mean.update(loss, count)
            self._latest.update(loss)
            self._detector.update(loss)
            # ADWIN flags a fall too, and its own mean is still mostly of old values when it does.
            if self._detector.drift_detected:
                noise = 2 * (max(variance, 0) / LATEST) ** 0.5
                risen |= self._latest.get() - noise > usual * (1 + LEAST_RISE)
            self.value = self._mean.get()
        return risen
