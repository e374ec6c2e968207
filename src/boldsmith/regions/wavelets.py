"""The multi-level discrete wavelet transform along time, as an image (Eqs. 1 and 2)."""

import numpy as np
import pywt


def decompose(series: np.ndarray, wavelet: str, levels: int) -> list[np.ndarray]:
    """Bands D1 … Dn, An of (…, frames, regions). Band k has ⌈frames / 2^k⌉ coefficients."""
    bands, approximation = [], series
    for _ in range(levels):
        approximation, detail = pywt.dwt(approximation, wavelet, mode="periodization", axis=-2)
        bands.append(detail)
    return [*bands, approximation]


def recompose(bands: list[np.ndarray], wavelet: str, frames: int) -> np.ndarray:
    """The inverse of `decompose`."""
    *details, series = bands
    for detail in reversed(details):
        series = pywt.idwt(series[..., : detail.shape[-2], :], detail, wavelet, mode="periodization", axis=-2)
    return series[..., :frames, :]


def wavelet_image(series: np.ndarray, wavelet: str, levels: int) -> np.ndarray:
    """(…, frames, regions) to (…, levels + 1, frames, regions): each band stretched to full length."""
    frames = np.arange(series.shape[-2])
    bands = zip(decompose(series, wavelet, levels), _strides(levels), strict=True)
    return np.stack([band[..., frames // stride, :] for band, stride in bands], axis=-3)


def series_from_image(image: np.ndarray, wavelet: str) -> np.ndarray:
    """The inverse of `wavelet_image`. A generated image's copies of a coefficient differ, so it averages."""
    channels, frames = image.shape[-3:-1]
    bands = []
    for channel, stride in enumerate(_strides(channels - 1)):
        starts = np.arange(0, frames, stride)
        copies = np.diff(starts, append=frames).astype(image.dtype)
        bands.append(np.add.reduceat(image[..., channel, :, :], starts, axis=-2) / copies[:, None])
    return recompose(bands, wavelet, frames)


def packed_image(series: np.ndarray, wavelet: str, levels: int) -> np.ndarray:
    """(batch, frames, regions) to (batch, 2^levels, frames / 2^levels, regions), with nothing repeated."""
    bands = decompose(series, wavelet, levels)
    batch, rows, regions = bands[-1].shape
    return np.concatenate([band.reshape(batch, rows, -1, regions) for band in bands], axis=2).swapaxes(1, 2)


def series_from_packed(image: np.ndarray, wavelet: str) -> np.ndarray:
    """The inverse of `packed_image`."""
    batch, channels, rows, regions = image.shape
    starts = [channels - (channels >> level) for level in range(1, channels.bit_length())]
    bands = [band.reshape(batch, -1, regions) for band in np.split(image.swapaxes(1, 2), starts, axis=2)]
    return recompose(bands, wavelet, channels * rows)


def _strides(levels: int) -> list[int]:
    return [2 ** min(level, levels) for level in range(1, levels + 2)]
