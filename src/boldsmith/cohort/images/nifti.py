"""NIfTI files, read and written a few frames at a time."""

import io
import math
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, cast
from xml.parsers.expat import ExpatError

import nibabel
import numpy as np
from nibabel.arrayproxy import ArrayProxy
from nibabel.cifti2 import Cifti2HeaderError
from nibabel.filebasedimages import ImageFileError
from nibabel.openers import ImageOpener
from nibabel.spatialimages import HeaderDataError
from numpy.typing import ArrayLike

from boldsmith.cohort.images.grid import ALIGNED, Grid
from boldsmith.cohort.images.volume import CHUNK, Volume
from boldsmith.errors import InputError
from boldsmith.limits import check_size
from boldsmith.parallel import ahead

SECONDS = {"sec": 1.0, "msec": 1e-3, "usec": 1e-6, "unknown": 1.0}
OWN_SPACES = ("T1w", "T2w", "anat", "func", "run", "boldref", "sbref", "native", "individual", "orig")
BAD_HEADER = (ImageFileError, HeaderDataError, Cifti2HeaderError, ExpatError)


@contextmanager
def _whole(name: object) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError, PermissionError:
        raise InputError(f"{name} cannot be read: no such file, or no access. Check the path.") from None
    except InputError:
        raise
    except (OSError, EOFError, ValueError, KeyError, zlib.error, *BAD_HEADER):
        raise InputError(f"{name} is cut short, damaged or not a NIfTI image. Copy it again.") from None


def open_image(path: str | Path) -> Any:
    """Read the header, and check that the file is within the limits and as long as it says."""
    with _whole(path):
        image = nibabel.load(path)
        if not isinstance(image, nibabel.Nifti1Image | nibabel.Cifti2Image):
            raise ImageFileError
        if isinstance(image, nibabel.Nifti1Image):  # nibabel decodes these on demand, and fails on bad ones
            image.header.get_xyzt_units()
            image.header.get_qform(coded=True)
            check_size(path, voxels=math.prod(image.shape[:3]), frames=math.prod(image.shape[3:]))
        else:
            check_size(path, values=math.prod(image.shape))
        data = cast(ArrayProxy, image.dataobj)
        size = data.offset + math.prod(data.shape) * data.dtype.itemsize
        with Path(path).open("rb") as file:
            file.seek(-4, io.SEEK_END)  # gzip ends with the length of its content
            vouched = int.from_bytes(file.read(), "little") == size % 2**32
        if not vouched:
            with ImageOpener(str(path)) as file:
                file.seek(size - 1)
                if not file.read(1):
                    raise EOFError
    return image


def grid_of(image: Any, name: object) -> Grid:
    """By the sform where it is set, and otherwise by the qform."""
    if image.affine is None or not np.isfinite(image.affine).all() or not np.linalg.det(image.affine):
        raise InputError(f"{name} has no usable affine. Repair its header.")
    units = image.header.get_xyzt_units()[0].replace("unknown", "mm")
    code = int(image.header["sform_code"] or image.header["qform_code"] or ALIGNED)
    label = re.search("_space-([A-Za-z0-9]+)", Path(image.get_filename() or "").name)
    space = label[1] if label and label[1] not in OWN_SPACES else None
    return Grid.of(image.shape[:3], image.affine, units=units, code=code, space=space)


def header_tr(image: Any) -> float | None:
    """In seconds. A step of 1 with no unit is what a header holds when nobody set it."""
    step, unit = float(image.header["pixdim"][4]), image.header.get_xyzt_units()[1]
    unset = unit not in SECONDS or (step, unit) == (1, "unknown")
    return None if unset else round(step * SECONDS[unit], 6)


def volume_of(image: Any, name: object, censored: ArrayLike = ()) -> Volume:
    """Scale factors are applied, and NaN, which some pipelines put outside the brain, becomes 0."""
    gaps = frozenset(np.flatnonzero(censored).tolist())

    def stream() -> Iterator[np.ndarray]:
        for index, stored in enumerate(_blocks(image.dataobj, name)):
            block = np.moveaxis(stored.astype(np.float32), -1, 0)
            if stored.dtype.kind == "f" and not (finite := np.isfinite(block)).all():
                if empty := set(np.flatnonzero(~finite.any((1, 2, 3))) + index * CHUNK) - gaps:
                    raise InputError(
                        f"Frame {min(empty) + 1} of {name} is all NaN. Flag it in a censor file."
                    )
                block[~finite] = 0
            yield block

    return Volume(grid_of(image, name), image.shape[3], stream, gaps, checksum=_checksum(image.dataobj, name))


def _checksum(data: Any, name: object) -> int | None:
    """Of the middle slice of the first frame that is not blank."""
    with _whole(name):
        for frame in range(min(data.shape[3], CHUNK)):
            if np.ptp(plane := np.nan_to_num(np.array(data[:, :, data.shape[2] // 2, frame], np.float32))):
                return hash(plane.tobytes())
    return None


def _blocks(data: Any, name: object) -> Iterator[np.ndarray]:
    starts = range(0, data.shape[3], CHUNK)
    if not nibabel.is_proxy(data):
        yield from (data[..., at : at + CHUNK] for at in starts)
        return
    with _whole(name), ImageOpener(data.file_like) as file:  # kept open, a .gz is unpacked only once
        proxy = ArrayProxy(file, (data.shape, data.dtype, data.offset, data.slope, data.inter), mmap=False)
        yield from ahead(lambda at: proxy[..., at : at + CHUNK], starts)
        file.read(1)  # gzip tests its checksum on reaching the end


def read_map(path: str | Path) -> tuple[np.ndarray, Grid]:
    """A 3D image, such as a mask or an atlas."""
    image = open_image(path)
    if len(image.shape) < 3 or math.prod(image.shape[3:]) != 1:
        raise InputError(f"{path} has the shape {image.shape}. Give a 3D mask or label image.")
    with _whole(path):
        values = np.nan_to_num(image.get_fdata(dtype=np.float32)).reshape(image.shape[:3])
    return values, grid_of(image, path)


def image_on(grid: Grid, values: np.ndarray, tr: float | None = None) -> nibabel.Nifti1Image:
    """x × y × z, with or without frames last, under a complete header."""
    image = nibabel.Nifti1Image(values, grid.affine)
    image.set_qform(grid.affine, grid.code)
    image.set_sform(grid.affine, grid.code)
    image.header.set_xyzt_units(grid.units, "sec" if tr else None)
    if values.ndim == 4:
        image.header["pixdim"][4] = tr or 0
    return image


def write_volume(path: Path, scan: Volume, tr: float) -> None:
    """Stream a scan to a float32 .nii.gz."""
    header = image_on(scan.grid, np.broadcast_to(np.float32(0), (*scan.grid.shape, scan.frames)), tr).header
    header.set_slope_inter(1, 0)
    opening = io.BytesIO()
    header.write_to(opening)
    # Noise has no repeats to search for, and the background is one long run.
    packer = zlib.compressobj(1, wbits=16 + zlib.MAX_WBITS, strategy=zlib.Z_RLE)

    def packed(chunk: np.ndarray) -> bytes:
        if not np.isfinite(chunk).all():
            raise InputError(f"{path.name} would hold values that are not finite, so nothing was written.")
        return b"".join(packer.compress(frame.tobytes("F")) for frame in chunk)

    with path.open("wb") as file:
        file.write(packer.compress(opening.getvalue()))
        file.writelines(ahead(packed, scan.chunks()))
        file.write(packer.flush())
