// Measuring what a device reaches through the kernel calls.
#ifndef WGNN_CLI_RATES_H
#define WGNN_CLI_RATES_H

#include "report.h"

// Bytes read and written a second by a copy on the device.
wgnn_status measure_bandwidth(wgnn_device *dev, double *rate, wgnn_error *err);
// Floating-point operations a second in a square GEMM.
wgnn_status measure_gemm(wgnn_device *dev, wgnn_dtype type, double *rate, wgnn_error *err);

#endif
