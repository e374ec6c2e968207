"""The orthonormal DCT-II on blocks of an image, with modes in zigzag order (Eqs. 3 to 5)."""

from functools import cache

import numpy as np
from scipy import fft


@cache
def zigzag(block: int) -> np.ndarray:
    """The (u, v) of each mode, from the lowest frequency to the highest, as in JPEG."""
    modes = [(u, v) for u in range(block) for v in range(block)]
    return np.array(sorted(modes, key=lambda mode: (sum(mode), mode[0] if sum(mode) % 2 else mode[1])))


def laplacian(block: int) -> np.ndarray:
    """λ of each mode: the rate at which heat dissipation removes it (Eq. 9)."""
    return ((np.pi * zigzag(block) / block) ** 2).sum(1)


@cache
def _basis(block: int) -> np.ndarray:
    cosines = fft.dct(np.eye(block), axis=0, norm="ortho")
    return np.array([np.outer(cosines[u], cosines[v]).ravel() for u, v in zigzag(block)], np.float32)


def block_dct(image: np.ndarray, block: int, modes: int | None = None) -> np.ndarray:
    """(…, height, width) to (…, rows, columns, modes). Edges are repeated to fill the last blocks."""
    *lead, height, width = image.shape
    padded = np.pad(image, [(0, 0)] * len(lead) + [(0, -height % block), (0, -width % block)], mode="edge")
    blocks = padded.reshape(*lead, -(-height // block), block, -1, block).swapaxes(-3, -2)
    return (blocks.reshape(-1, block**2) @ _basis(block)[:modes].T).reshape(*blocks.shape[:-2], -1)


def block_idct(coefficients: np.ndarray, block: int, height: int, width: int) -> np.ndarray:
    """The inverse of `block_dct`; modes that were dropped count as zero."""
    *lead, rows, columns, modes = coefficients.shape
    blocks = (coefficients.reshape(-1, modes) @ _basis(block)[:modes]).reshape(
        -1, rows, columns, block, block
    )
    return blocks.swapaxes(-3, -2).reshape(*lead, rows * block, columns * block)[..., :height, :width]
