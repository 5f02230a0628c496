"""A2: the response indicator of M depends on M, and that of Y on M's indicator."""

import numpy as np
import pandas as pd
import pymc as pm

from models.likelihood import build_latent_model, build_marginalized_model
from models.submodels import DEFAULT_NODE_COUNT, Family, Response, make_linear_predictor, make_slope


def make_responses(design: np.ndarray, m_observed: np.ndarray) -> dict[str, Response]:
    return {
        "m": Response(make_linear_predictor("rm_coef", design), "m", make_slope("rm_m")),
        "y": Response(make_linear_predictor("ry_coef", design) + make_slope("ry_rm") * m_observed),
    }


def marginalized(
    data: pd.DataFrame, mediator: Family, outcome: Family, nodes: int = DEFAULT_NODE_COUNT
) -> pm.Model:
    return build_marginalized_model(data, mediator, outcome, make_responses, nodes)


def latent(data: pd.DataFrame, mediator: Family, outcome: Family) -> pm.Model:
    return build_latent_model(data, mediator, outcome, make_responses)
