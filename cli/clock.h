// The command's clock.
#ifndef WGNN_CLI_CLOCK_H
#define WGNN_CLI_CLOCK_H

// Seconds since the process started, which includes the time taken to load its libraries. Call it first in main.
double process_seconds(void);

#endif
