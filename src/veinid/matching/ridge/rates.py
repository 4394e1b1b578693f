"""The target error rates of a gallery."""

from numbers import Real

from veinid.core.errors import UserError

DEFAULT_FMR = 1e-4  # false match rate: the fraction of non-mated comparisons that match
DEFAULT_FPIR = 1 / 200  # false-positive identification rate: the fraction of non-mated searches that match
MAX_RATE, MIN_RATE = 0.01, 1e-12


def validate_rate(name: str, rate: float, max_rate: float = MAX_RATE) -> None:
    """Raise UserError, naming the parameter `name`, unless `rate` is a number from MIN_RATE to `max_rate`."""
    if not isinstance(rate, Real) or not MIN_RATE <= rate <= max_rate:
        raise UserError(f"{name} must be a fraction from {MIN_RATE:g} to {max_rate:g}, not {rate!r:.40}")
