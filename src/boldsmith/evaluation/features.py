"""What the detectors look at in one standardised scan without gaps. The report quotes the names."""

from itertools import pairwise

import numpy as np
from scipy import fft

from boldsmith.cohort.signals import pearson
from boldsmith.evaluation.connectivity import edges

OCTAVES = 6


def network_features(scan: np.ndarray) -> dict[str, float]:
    """The shape of a connectome, whichever regions it joins, and how steady it is."""
    matrix = scan.T @ scan / len(scan)
    links, strength = edges(matrix), np.abs(matrix).mean(1)
    shares = np.linalg.eigvalsh(matrix)[::-1].clip(1e-9) / len(matrix)
    parts = np.array([edges(part.T @ part) / len(part) for part in np.array_split(scan, 4)])
    return {
        "weakest correlations": np.quantile(links, 0.05),
        "median correlation": np.median(links),
        "strongest correlations": np.quantile(links, 0.99),
        "size of correlations": strength.mean(),
        "unevenness of node strength": strength.std() / strength.mean(),
        "closeness of each region's best partner": (matrix - np.eye(len(matrix))).max(1).mean(),
        "clustering": ((matrix @ matrix) * matrix).sum() / (matrix**2).sum() ** 1.5,
        "share of the first mode": shares[0],
        "share of the next four modes": shares[1:5].sum(),
        "entropy of the modes": -shares @ np.log(shares),
        "weak modes": np.log(shares * len(matrix) + 0.01).mean(),
        "change of connectivity over time": parts.std(0).mean(),
        "agreement of first and last quarter": pearson(parts[0], parts[-1]),
    }


def dynamics_features(scan: np.ndarray) -> dict[str, float]:
    """Spectrum, tails, bursts, the arrow of time, and the ends of the scan."""
    squares, steps = scan * scan, np.diff(scan, axis=0)
    roughness = (steps * steps).mean(0) + 1e-6
    jumps = steps / np.sqrt(roughness)
    jolts, energy, common = (jumps * jumps).mean(1), squares.mean(1), scan.mean(1)
    power = fft.dct(scan, axis=0, norm="ortho") ** 2
    borders = np.ceil(len(scan) / 2.0 ** np.arange(OCTAVES + 1)).astype(int)
    octaves = [power[low : max(high, low + 1)].mean(0) for high, low in pairwise(borders)]
    flow = scan[:-1].T @ jumps / len(jumps)
    return {
        **{f"power in octave {k + 1} from the top": np.log(p.mean() + 0.01) for k, p in enumerate(octaves)},
        "regional differences in slow power": np.log(octaves[3] + 0.01).std(),
        "roughness": np.log(roughness).mean(),
        "regional differences in roughness": np.log(roughness).std(),
        "unevenness of the spectrum": np.abs(np.diff(np.log(power[1:].mean(1) + 0.01))).mean(),
        "skew": (squares * scan).mean(),
        "values beyond 2.5 SD": (squares > 2.5**2).mean(),
        "values within 0.5 SD": (squares < 0.5**2).mean(),
        "tails of frame-to-frame changes": np.abs(jumps).mean(),
        "rises against falls": (jumps * jumps * jumps).mean(),
        "variation of DVARS": jolts.std(),
        "largest jolt": jolts.max() / (np.median(jolts) + 1e-6),
        "persistence of bursts": pearson(energy[1:], energy[:-1]),
        "slow change of amplitude": np.std([part.mean() for part in np.array_split(energy, 4)]),
        "amplitude of the first frames": energy[:2].mean(),
        "amplitude of the last frames": energy[-2:].mean(),
        "size of the global signal": common.std(),
        "tails of the global signal": np.abs(common).mean() / (common.std() + 1e-6),
        "leads and lags between regions": np.abs(flow - flow.T).mean(),
    }
