// A view that wgnn_launch_view bound as NAME, for writing and reading.
#include kernels/tensor/access WRITTEN = 1
