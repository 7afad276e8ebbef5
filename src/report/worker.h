// The process in which `scoria report` runs a model on one device, so that a crash costs only that row.
//
// It first sends the inventory. It answers each request with a measurement, which for logits is followed by
// REPORT_ROWS rows of them unless it has a failure.
#pragma once

#include "base/os.h"

#define REPORT_WORKER_FLAG "--worker"

#define REPORT_MAX_DEVICES 8
// Whole logits are compared for each token of a prompt, and then for each of some decoded ones.
#define REPORT_PROMPT_ROWS 64
#define REPORT_DECODED_ROWS 16
#define REPORT_ROWS (REPORT_PROMPT_ROWS + REPORT_DECODED_ROWS)

struct inventory {
    struct error failure;
    char ggml_version[32], ggml_commit[32], cpu[128];
    // The tested one first. Then one of each other GPU backend: the same card, if that has it.
    size_t count;
    struct listed_device {
        char name[64], backend[64], description[256];
        uint64_t free_bytes, total_bytes;
    } devices[REPORT_MAX_DEVICES];
};

#define ON_THE_CPU (-1)

struct request {
    enum {
        REQUEST_LOGITS,
        REQUEST_NOISY_LOGITS, // with each matmul's result off by as much as f16 rounds it; only on the CPU
        REQUEST_SPEED,
    } kind;
    // These are the same in all of a worker's requests.
    char model[OS_PATH_BYTES];
    int device; // in the inventory, or ON_THE_CPU
    int32_t gpu_layers, prompt_tokens, decoded_tokens;
};

struct measurement {
    struct error failure;
    struct model_facts {
        char description[128];
        uint64_t bytes, parameters;
        int32_t layers, vocabulary;
    } model;
    double prompt_speed, decode_speed; // tokens a second
    char kernels[4 * KIB];             // Scoria's, between spaces
    char warnings[2 * KIB];            // Scoria's, each on a line
};

// `other_backend` is a further file to load, or empty. Returns the exit status.
int report_worker_run(const char *llama_folder, const char *backend, const char *device,
                      const char *other_backend);
