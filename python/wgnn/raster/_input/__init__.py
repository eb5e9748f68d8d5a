"""From files to windows of pixels: their bands, their gaps, and the grid that they share."""
