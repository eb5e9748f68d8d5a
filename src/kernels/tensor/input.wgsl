// A view that wgnn_launch_view bound as NAME, for reading.
#include kernels/tensor/access WRITTEN = 0
