"""Learning a velocity field, and steering it."""

from collections.abc import Callable

from torch import Tensor

from boldsmith.flow.paths import NoisePath

Velocity = Callable[[Tensor, Tensor], Tensor]  # (z_t, one t per batch entry) to dz/dt


def csfm_loss(
    velocity: Velocity, path: NoisePath, data: Tensor, noise: Tensor, t: Tensor, weight: Tensor
) -> Tensor:
    """Conditional spectral flow matching (Eq. 17). `weight` is 0 where the data are missing."""
    z, target = path.point(data, noise, t)
    return ((velocity(z, t) - target) ** 2 * weight).mean() / weight.mean().clamp(min=1e-6)


def guided(conditional: Velocity, unconditional: Velocity, scale: float) -> Velocity:
    """Classifier-free guidance. Scale 1 is the conditional field, and costs one call."""
    if scale == 1:
        return conditional
    return lambda z, t: unconditional(z, t).lerp(conditional(z, t), scale)
