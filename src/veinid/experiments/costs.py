"""Estimates of each stage's duration, so that `veinid run` can start the longest first. No result depends on them."""

from collections.abc import Callable
from itertools import product

from veinid.config.settings import Settings
from veinid.networks.params import TrainingConfig
from veinid.networks.specs import get_network_spec

# Milliseconds for an image on two cores with AVX2.
STAGE_COSTS = {"activations": 100, "match": 20}
DEFAULT_STAGE_COST = 10
TRAINING_FRACTION = 0.6  # of the images


def estimate_stage_costs(settings: Settings) -> Callable[[str], float]:
    """Return a function from DVC's name of a stage, such as train@vgg16-orig, to milliseconds for each image."""
    training_costs = {
        f"train@{name}-{variant}": _estimate_training_cost(settings.build_training_config(name))
        for name, variant in product(settings.grid.networks, settings.grid.variants)
    }
    return lambda stage: training_costs.get(stage) or STAGE_COSTS.get(stage.partition("@")[0], DEFAULT_STAGE_COST)


def _estimate_training_cost(config: TrainingConfig) -> float:
    pixel_cost, weight_cost = get_network_spec(config.network.model).step_cost
    return TRAINING_FRACTION * config.epochs * (pixel_cost * (config.size / 224) ** 2 + weight_cost)
