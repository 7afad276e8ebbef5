// All that `scoria report` finds out about a model on a machine.
#pragma once

#include "check/run.h"
#include "gpu/device.h"
#include "report/logits.h"

struct results {
    struct request request; // its kind and device aside
    struct inventory inventory;
    struct gpu_caps caps; // of the tested card; without a name if Vulkan does not have it
    struct model_facts model;
    struct check_run nodes;
    struct distances noise;
    struct device_result {
        struct measurement measurement;
        bool has_logits;
        struct distances distances;
    } devices[REPORT_MAX_DEVICES];
};

enum judgement { JUDGED_RIGHT, JUDGED_WRONG, JUDGED_FAILED, JUDGED_UNDECIDED };

// By its logits alone.
enum judgement results_judge_device(const struct results *results, size_t device);
// The tested device, by its nodes as well.
enum judgement results_judge(const struct results *results);
void results_count_nodes(const struct results *results, size_t counts[VERDICT_COUNT]);
