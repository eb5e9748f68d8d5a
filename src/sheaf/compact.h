// Running a stream compaction and fetching what it kept.
#ifndef WGNN_SHEAF_COMPACT_H
#define WGNN_SHEAF_COMPACT_H

#include "kernels/sheaf/compaction.h"

// Makes the compaction's three outputs, and reads them into arrays of the shapes that it states. `bits` may be NULL.
wgnn_status wgnn_compact(wgnn_device *dev, wgnn_compaction compaction, uint32_t *bits, uint32_t *row_starts,
                         wgnn_kept *kept, wgnn_error *err);

#endif
