"""From the tiler's cells to GeoTIFFs."""
