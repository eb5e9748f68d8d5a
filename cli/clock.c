#include "clock.h"
#include <time.h>

static double clock_seconds(clockid_t which) {
    struct timespec now;
    clock_gettime(which, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

double process_seconds(void) {
    static double start; // Before main there is one busy thread, so its processor time stands in for wall time.
    if (start == 0) start = clock_seconds(CLOCK_MONOTONIC) - clock_seconds(CLOCK_PROCESS_CPUTIME_ID);
    return clock_seconds(CLOCK_MONOTONIC) - start;
}
