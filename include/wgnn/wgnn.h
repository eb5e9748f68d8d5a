// The whole public interface of wgnn.
#ifndef WGNN_WGNN_H
#define WGNN_WGNN_H

#include "wgnn/core.h"
#include "wgnn/device.h"
#include "wgnn/kernels.h"
#include "wgnn/model.h"
#include "wgnn/ort.h"
#include "wgnn/pose_graph.h"
#include "wgnn/recording.h"
#include "wgnn/run.h"
#include "wgnn/selftest.h"
#include "wgnn/sheaf.h"
#include "wgnn/tensor.h"
#include "wgnn/tiler.h"
#include "wgnn/training.h"

#endif
