"""python -m wgnn.raster, the same as wgnn-raster."""

import sys

from wgnn.raster._command import main

if __name__ == "__main__":
    sys.exit(main())
