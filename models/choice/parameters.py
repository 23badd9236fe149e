"""What a choice fit learns, and the utilities that follow from it."""

from dataclasses import dataclass

import numpy as np

from .catalogue import Catalogue
from .logit import Logit, StrategyEffects
from .taste import Taste


@dataclass(frozen=True, eq=False)
class Parameters:
    catalogue: Catalogue
    mnl: Logit
    nested: Logit
    effects: StrategyEffects
    taste: Taste
    blend: np.ndarray  # float[HISTORIES, PARTS]
    repeat_rate: float = 0.0  # How often a user simply takes their last purchase again, when it is offered.

    def utilities(
        self,
        items: np.ndarray,
        category: np.ndarray,
        features: np.ndarray,
        strategies: np.ndarray,
        users: np.ndarray,
    ) -> np.ndarray:
        """MNL's utility of each option, shifted by the strategies of the user that it is shown to."""
        plain = self.mnl.utilities(self.catalogue.rows(items), self.catalogue.groups(category), features)
        return plain + self.effects.utilities(items, features, strategies, users)

    def standing(self, items: np.ndarray, category: int, strategies: np.ndarray) -> np.ndarray:
        """One user's utilities for some items at their usual features."""
        same, typical = np.zeros(len(items), np.int64), self.catalogue.typical[self.catalogue.rows(items)]
        return self.utilities(items, same + category, typical, strategies[None], same)
