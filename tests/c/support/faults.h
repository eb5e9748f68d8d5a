// Making the nth call of some kind fail, once, by standing between a device and its back end or its driver.
#ifndef WGNN_TESTS_FAULTS_H
#define WGNN_TESTS_FAULTS_H

#include "wgnn/device.h"
#include <stdbool.h>

typedef enum test_fault {
    TEST_FAULT_HOST,    // An allocation of the library's own.
    TEST_FAULT_BACKEND, // Any call on the back end that needs device memory.
    TEST_FAULT_DRIVER,  // Vulkan only: any call that may run out of memory. It leaves rubbish in its output.
    TEST_FAULT_LOSS,    // Vulkan only: a submission or a wait finds the device lost.
} test_fault;

// One fault at a time. 1 is the next call.
void test_fault_arm(wgnn_device *dev, test_fault fault, int64_t n);
bool test_fault_disarm(wgnn_device *dev); // Whether it struck.
void test_fault_revive(wgnn_device *dev); // Undoes a loss, which was only pretended.

#endif
