"""scikit-learn's conventions, for the notebook classes of both models."""

import inspect
from typing import Any, Self


class NotFittedError(ValueError, AttributeError):
    """`fit` has not been called."""


class Estimator:
    """Its parameters are those of its constructor, which keeps each in an attribute of the same name."""

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {name: getattr(self, name) for name in inspect.signature(type(self)).parameters}

    def set_params(self, **params: Any) -> Self:
        if unknown := params.keys() - self.get_params().keys():
            raise ValueError(f"{type(self).__name__} has no parameter {min(unknown)!r}")
        vars(self).update(params)
        return self

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{k}={v!r}' for k, v in self.get_params().items())})"

    def _learnt(self, attribute: str) -> Any:
        """An attribute that `fit` sets."""
        if attribute not in vars(self):
            raise NotFittedError(f"this {type(self).__name__} is not fitted yet: call fit first")
        return vars(self)[attribute]
