import numpy as np
import pytest
import pywt
from hypothesis import given
from hypothesis import strategies as st
from scipy import fft

from boldsmith.regions import dct, wavelets
from boldsmith.regions.settings import PRESETS, Image
from boldsmith.regions.tokens import Tokenizer

WAVELETS = st.sampled_from(
    [name for family in ("haar", "db", "sym", "coif") for name in pywt.wavelist(family)]
)


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


@given(WAVELETS, st.integers(0, 7), st.integers(1, 300))
def test_wavelet_image_inverts(wavelet, levels, frames):
    series = normal(frames, 3)
    image = wavelets.wavelet_image(series, wavelet, levels)
    assert image.shape == (levels + 1, frames, 3)
    np.testing.assert_allclose(wavelets.series_from_image(image, wavelet), series, atol=1e-5)


def test_wavelet_image_repeats_the_coefficients_of_pywavelets():
    series = normal(232, 2)
    image = wavelets.wavelet_image(series, "haar", 5)
    bands = pywt.wavedec(series, "haar", "periodization", 5, axis=0)[::-1]
    for channel, band, stride in zip(image, bands, (2, 4, 8, 16, 32, 32), strict=True):
        np.testing.assert_array_equal(channel, band.repeat(stride, 0)[:232])


@given(st.integers(1, 8), st.integers(1, 30), st.integers(1, 30))
def test_block_dct_inverts(block, height, width):
    image = normal(2, height, width)
    np.testing.assert_allclose(
        dct.block_idct(dct.block_dct(image, block), block, height, width), image, atol=1e-5
    )


def test_block_dct_is_scipys_in_zigzag_order():
    image = normal(8, 12)
    assert dct.zigzag(4)[:7].tolist() == [[0, 0], [0, 1], [1, 0], [2, 0], [1, 1], [0, 2], [0, 3]]
    expected = fft.dctn(image[4:, 8:], norm="ortho")[*dct.zigzag(4).T]
    np.testing.assert_allclose(dct.block_dct(image, 4)[1, 2], expected, atol=1e-5)


def test_keeping_one_mode_leaves_block_means():
    image = normal(8, 8)
    means = image.reshape(2, 4, 2, 4).mean((1, 3)).repeat(4, 0).repeat(4, 1)
    np.testing.assert_allclose(dct.block_idct(dct.block_dct(image, 4, 1), 4, 8, 8), means, atol=1e-5)


@given(
    st.builds(
        Image,
        layout=st.sampled_from(["stretched", "packed"]),
        window=st.none(),
        wavelet=WAVELETS,
        levels=st.integers(0, 5),
        block=st.integers(1, 5),
        modes=st.none(),
        scaling=st.sampled_from(["ecs", "minmax", "none"]),
    ),
    st.integers(8, 130),
    st.integers(2, 11),
)
def test_tokens_invert(settings, frames, regions):
    series = normal(3, frames, regions)
    tokenizer = Tokenizer.fit(settings, [series])
    tokens = tokenizer.encode(series)
    assert tokens.shape[2] == len(tokenizer.laplacian)
    np.testing.assert_allclose(tokenizer.decode(tokens, frames), series, atol=1e-5)


def test_ecs_bounds_the_dc_term_and_minmax_bounds_the_image():
    series, settings = 7 * normal(40, 64, 8), PRESETS["paper"].image
    dc_terms = Tokenizer.fit(settings, [series]).encode(series)[..., ::16]
    assert np.abs(np.percentile(dc_terms, [1.75, 98.25])).max() == pytest.approx(1, abs=1e-4)
    pixels = Tokenizer.fit(settings.updated({"scaling": "minmax", "block": 1}), [series]).encode(series)
    by_region = pixels.reshape(-1, 8, 12)
    np.testing.assert_allclose([by_region.min(0), -by_region.max(0)], -1, atol=1e-5)


def test_packed_tokens_hold_each_number_once():
    series = normal(2, 64, 8)
    tokens = Tokenizer.fit(PRESETS["fast"].image, [series]).encode(series)
    assert tokens.size == series.size
    assert np.linalg.norm(tokens) == pytest.approx(np.linalg.norm(series), rel=1e-5)
