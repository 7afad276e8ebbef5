// What `scoria kernels` has found out, and its two printed forms.
#pragma once

#include "debug/kernel_list.h"
#include "gpu/statistics.h"

enum kernel_status { KERNEL_LISTED, KERNEL_OK, KERNEL_FAILED, KERNEL_CRASHED };
enum layout_source { LAYOUT_UNKNOWN, LAYOUT_PROBED, LAYOUT_ASSUMED };

struct kernel_report {
    struct gpu_caps caps;
    enum layout_source layout_source;
    struct error probe_failure;
    struct error failure; // after which there is no list
    size_t count;
    struct reported_kernel {
        struct listed_kernel listed;
        enum kernel_status status;
        struct error cause;
        struct gpu_statistics statistics;
    } *kernels;
};

size_t kernel_report_count(const struct kernel_report *report, enum kernel_status status);
void kernel_report_print(const struct kernel_report *report);
void kernel_report_print_json(const struct kernel_report *report);
