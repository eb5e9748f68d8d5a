"""The benchmark's models, and their files in the cache."""
