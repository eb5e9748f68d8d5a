"""Building and testing for other systems and GPUs than this machine's, from Debian on x86-64."""
