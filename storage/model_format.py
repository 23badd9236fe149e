"""A model version as bytes: NumPy's .npz, with the headers as JSON in one of its arrays."""

import io
import json

import numpy as np

from ..models.choice.model import ChoiceModel
from ..models.strategies.model import StrategyModel
from ..online.formats import check_format
from ..online.model import Model

FORMAT_VERSION = 1


def encode_model(model: Model) -> bytes:
    headers: dict[str, object] = {"format": FORMAT_VERSION, "version": model.version}
    arrays = {}
    for name, part in (("strategies", model.strategies), ("choice", model.choice)):
        if part is not None:
            headers[name], own = part.to_arrays()
            arrays |= {f"{name}.{key}": array for key, array in own.items()}
    arrays["headers"] = np.frombuffer(json.dumps(headers).encode(), np.uint8)
    buffer = io.BytesIO()
    np.savez_compressed(buffer, allow_pickle=False, **arrays)
    return buffer.getvalue()


def decode_model(data: bytes) -> Model:
    with np.load(io.BytesIO(data), allow_pickle=False) as file:
        arrays = dict(file)
    headers = json.loads(arrays["headers"].tobytes())
    check_format(f"Model version {headers['version']}", headers["format"], FORMAT_VERSION)

    def own(name: str) -> dict[str, np.ndarray]:
        return {key.partition(".")[2]: array for key, array in arrays.items() if key.startswith(f"{name}.")}

    header = headers.get("strategies")
    strategies = None if header is None else StrategyModel.from_arrays(header, own("strategies"))
    return Model(headers["version"], strategies, ChoiceModel.from_arrays(headers["choice"], own("choice")))
