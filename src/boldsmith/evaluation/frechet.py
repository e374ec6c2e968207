"""The Fréchet distance, and the descriptions of wavelet and cosine images that it is taken on."""

import numpy as np

from boldsmith.regions.dct import block_dct
from boldsmith.regions.wavelets import wavelet_image

WAVELET, LEVELS, BLOCK = "haar", 5, 4
BANDS = [*(f"D{level + 1}" for level in range(LEVELS)), f"A{LEVELS}"]


def frechet_distance(first: np.ndarray, second: np.ndarray) -> float:
    """The squared 2-Wasserstein distance between Gaussians fitted to two samples × features arrays."""
    a, b = np.cov(first.T), np.cov(second.T)
    values, vectors = np.linalg.eigh(a)
    root = vectors * np.sqrt(values.clip(0))
    cross = np.sqrt(np.linalg.eigvalsh(root.T @ b @ root).clip(0)).sum()
    shift = first.mean(0, dtype=float) - second.mean(0, dtype=float)
    return max(float(shift @ shift + a.trace() + b.trace() - 2 * cross), 0.0)


def image_features(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Log magnitudes that describe the wavelet image of a scan without gaps, and that image's block DCT."""
    image = wavelet_image(values, WAVELET, LEVELS)
    size = np.abs(image)
    wavelet = [size.mean((1, 2)), size.std((1, 2)), size.mean(1).std(1), size.mean(2).std(1)]
    cosine = np.abs(block_dct(image, BLOCK)).mean((1, 2))
    return np.log(np.ravel(wavelet) + 0.01), np.log(cosine.ravel() + 0.01)
