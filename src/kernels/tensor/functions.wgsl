// The functions that a wgnn_expr can call, named after the type of their first argument.
// Those on floats pass NaN on, and give a finite result wherever the exact one is finite.
#include kernels/tensor/lanes
#include kernels/tensor/functions/float
#include kernels/tensor/functions/transcendental
#include kernels/tensor/functions/activation
#include kernels/tensor/functions/integer
#include kernels/tensor/functions/double
#include kernels/tensor/functions/double_series
#include kernels/tensor/functions/random
#include kernels/tensor/slopes
