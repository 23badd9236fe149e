"""What a player will take from an offer.

`ChoicePredictor`, `MNL` and `NestedMNL` are the ways in for a notebook.
"""

from typing import TYPE_CHECKING

from ..lazy import lazy_exports

if TYPE_CHECKING:
    from .choices import MAX_FEATURES as MAX_FEATURES
    from .choices import MAX_HISTORY as MAX_HISTORY
    from .choices import PRICE as PRICE
    from .choices import Choices as Choices
    from .choices import Purchase as Purchase
    from .estimators import MNL as MNL
    from .estimators import ChoicePredictor as ChoicePredictor
    from .estimators import NestedMNL as NestedMNL
    from .fitting import fit as fit
    from .graph import graph_probabilities as graph_probabilities
    from .model import ChoiceModel as ChoiceModel
    from .model import Prediction as Prediction
    from .model import warm_up as warm_up
    from .preferences import PreferenceGraph as PreferenceGraph
    from .preferences import preference_edges as preference_edges
    from .scoring import METHODS as METHODS
    from .scoring import held_out_log_likelihood as held_out_log_likelihood
    from .settings import ChoiceSettings as ChoiceSettings

_EXPORTS = {
    "choices": ("MAX_FEATURES", "MAX_HISTORY", "PRICE", "Choices", "Purchase"),
    "estimators": ("MNL", "ChoicePredictor", "NestedMNL"),
    "fitting": ("fit",),
    "graph": ("graph_probabilities",),
    "model": ("ChoiceModel", "Prediction", "warm_up"),
    "preferences": ("PreferenceGraph", "preference_edges"),
    "scoring": ("METHODS", "held_out_log_likelihood"),
    "settings": ("ChoiceSettings",),
}
__getattr__, __dir__ = lazy_exports(__name__, _EXPORTS)
