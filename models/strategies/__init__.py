"""Playing strategies: a mixture of Markov chains over a game's actions.

`StrategyMixture` is the way in for a notebook.
"""

from typing import TYPE_CHECKING

from ..lazy import lazy_exports

if TYPE_CHECKING:
    from .estimator import HigherOrderMixture, StrategyMixture
    from .fit import fit_strategies
    from .inference import infer
    from .model import StrategyModel
    from .sessions import Sessions
    from .settings import StrategySettings

__all__ = [
    "HigherOrderMixture",
    "Sessions",
    "StrategyMixture",
    "StrategyModel",
    "StrategySettings",
    "fit_strategies",
    "infer",
]

_EXPORTS = {
    "estimator": ("HigherOrderMixture", "StrategyMixture"),
    "fit": ("fit_strategies",),
    "inference": ("infer",),
    "model": ("StrategyModel",),
    "sessions": ("Sessions",),
    "settings": ("StrategySettings",),
}
__getattr__, __dir__ = lazy_exports(__name__, _EXPORTS)
