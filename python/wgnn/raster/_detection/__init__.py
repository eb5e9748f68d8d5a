"""From a detector's outputs for each window to GeoJSON."""
