"""How a comparison of models refuses its data."""


class EvaluationError(ValueError):
    """The data cannot support the comparison. The message is for users."""
