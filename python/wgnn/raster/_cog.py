"""Rewrites a finished output as a Cloud Optimized GeoTIFF."""

from pathlib import Path

import rasterio.shutil

from wgnn.raster._encoding import Encoding
from wgnn.raster._gdal import cause, cores, open_raster


def _whole(path: Path) -> bool:
    """GDAL does not report every write that fails. The image's last tile comes last in the file."""
    with open_raster(path) as cog:
        row, column = ((size - 1) // side for size, side in zip(cog.shape, cog.block_shapes[0], strict=True))
        tags = (f"BLOCK_{item}_{column}_{row}" for item in ("OFFSET", "SIZE"))
        offset, size = (int(cog.get_tag_item(tag, "TIFF", 1) or 0) for tag in tags)
    return size > 0 and offset + size <= path.stat().st_size


def write_cog(tiff: Path, encoding: Encoding, big: bool) -> Path:
    """Returns the new file, which lies beside the other."""
    path = tiff.with_name("finished")
    options = {
        "compress": encoding.codec,
        "predictor": "no" if encoding.predictor == 1 else "yes",
        "overview_resampling": "mode" if encoding.classes else "average",
        "bigtiff": "yes" if big else "if_safer",
        "num_threads": min(8, cores()),
    }
    try:
        with open_raster(tiff) as dataset:
            rasterio.shutil.copy(dataset, path, driver="COG", **options)
        if not _whole(path):
            raise OSError("the file was cut short")
    except BaseException as failure:
        for part in path.parent.glob("finished*"):
            part.unlink()
        if not isinstance(failure, Exception):
            raise
        raise OSError(f"cannot write the COG in {path.parent}: {cause(failure)}") from failure
    return path
