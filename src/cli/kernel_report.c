#include "cli/kernel_report.h"

#include <math.h>

#include "base/json.h"

static const char *const status_names[] = {
    [KERNEL_LISTED] = "listed", [KERNEL_OK] = "ok", [KERNEL_FAILED] = "failed", [KERNEL_CRASHED] = "crashed"};
static const char *const layout_source_names[] = {
    [LAYOUT_UNKNOWN] = "unknown", [LAYOUT_PROBED] = "probed", [LAYOUT_ASSUMED] = "assumed"};
static const char *const figure_keys[GPU_FIGURE_COUNT] = {[GPU_REGISTERS] = "registers",
                                                          [GPU_SPILLS] = "spills",
                                                          [GPU_SHARED_BYTES] = "shared_bytes",
                                                          [GPU_INSTRUCTIONS] = "instructions"};

size_t kernel_report_count(const struct kernel_report *report, enum kernel_status status) {
    size_t count = 0;
    for (size_t i = 0; i < report->count; i++) {
        count += report->kernels[i].status == status;
    }
    return count;
}

static void print_kernel(const struct gpu_caps *caps, const struct reported_kernel *reported) {
    const struct gpu_kernel *kernel = &reported->listed.kernel;
    printf("%-7s %-7s %7u %8u", status_names[reported->status], reported->listed.is_default ? "default" : "-",
           kernel->threads, gpu_kernel_subgroup_size(caps, kernel));
    for (enum gpu_figure figure = 0; figure < GPU_FIGURE_COUNT; figure++) {
        const double value = gpu_statistics_figure(&reported->statistics, figure);
        const int width = (int)strlen(figure_keys[figure]);
        (void)(isnan(value) ? printf(" %*s", width, "-") : printf(" %*.0f", width, value));
    }
    printf(" %s %s", gpu_kernel_name(kernel), kernel->shader->name);
    for (size_t id = 0; id < GPU_MAX_CONSTANTS; id++) {
        if (kernel->constants[id]) {
            printf(" %zu=%u", id, kernel->constants[id]);
        }
    }
    printf(" (%s)%s%s\n", reported->listed.use, error_is_set(&reported->cause) ? ": " : "",
           reported->cause.text);
}

static void print_totals(const struct kernel_report *report) {
    size_t defaults = 0, told = 0, spilling = 0, spilling_defaults = 0;
    for (size_t i = 0; i < report->count; i++) {
        const bool is_default = report->kernels[i].listed.is_default;
        const double spills = gpu_statistics_figure(&report->kernels[i].statistics, GPU_SPILLS);
        defaults += is_default;
        told += !isnan(spills);
        spilling += spills > 0;
        spilling_defaults += spills > 0 && is_default;
    }
    printf("%zu kernels: %zu ok, %zu failed, %zu crashed\n", report->count,
           kernel_report_count(report, KERNEL_OK), kernel_report_count(report, KERNEL_FAILED),
           kernel_report_count(report, KERNEL_CRASHED));
    if (told) {
        printf("%zu spill, and %zu of the %zu default ones\n", spilling, spilling_defaults, defaults);
    } else if (kernel_report_count(report, KERNEL_OK)) {
        printf("the driver does not tell of spills\n");
    }
}

void kernel_report_print(const struct kernel_report *report) {
    const struct gpu_caps *caps = &report->caps;
    printf("%s, %s, on the %s tier\n", caps->name, caps->driver, gpu_tier_name(caps->tier));
    if (error_is_set(&report->probe_failure)) {
        printf("the tile layout is %s, since its probe did not run: %s\n",
               layout_source_names[report->layout_source], report->probe_failure.text);
    }
    printf("status  default threads subgroup");
    for (enum gpu_figure figure = 0; figure < GPU_FIGURE_COUNT; figure++) {
        printf(" %s", figure_keys[figure]);
    }
    printf(" name, shader, constants (use)\n");
    for (size_t i = 0; i < report->count; i++) {
        print_kernel(caps, &report->kernels[i]);
    }
    print_totals(report);
}

static void write_kernel(struct json *json, const struct gpu_caps *caps,
                         const struct reported_kernel *reported) {
    const struct gpu_kernel *kernel = &reported->listed.kernel;
    const struct gpu_statistics *statistics = &reported->statistics;
    json_open(json, NULL, '{');
    json_string(json, "name", gpu_kernel_name(kernel));
    json_string(json, "status", status_names[reported->status]);
    if (error_is_set(&reported->cause)) {
        json_string(json, "cause", reported->cause.text);
    }
    json_bool(json, "default", reported->listed.is_default);
    json_integer(json, "subgroup_size", gpu_kernel_subgroup_size(caps, kernel));
    for (enum gpu_figure figure = 0; figure < GPU_FIGURE_COUNT; figure++) {
        json_number(json, figure_keys[figure], gpu_statistics_figure(statistics, figure));
    }
    json_string(json, "use", reported->listed.use);
    json_string(json, "shader", kernel->shader->name);
    json_integer(json, "threads", kernel->threads);
    json_open(json, "constants", '[');
    for (size_t id = 0; id < GPU_MAX_CONSTANTS; id++) {
        json_integer(json, NULL, kernel->constants[id]);
    }
    json_close(json, ']');
    json_open(json, "statistics", '{');
    for (uint32_t i = 0; i < statistics->count; i++) {
        json_number(json, statistics->all[i].name, statistics->all[i].value);
    }
    json_close(json, '}');
    json_close(json, '}');
}

void kernel_report_print_json(const struct kernel_report *report) {
    struct json json = {stdout};
    json_open(&json, NULL, '{');
    json_string(&json, "device", report->caps.name);
    json_string(&json, "driver", report->caps.driver);
    json_string(&json, "tier", gpu_tier_name(report->caps.tier));
    json_string(&json, "tile_layout", layout_source_names[report->layout_source]);
    json_open(&json, "kernels", '[');
    for (size_t i = 0; i < report->count; i++) {
        write_kernel(&json, &report->caps, &report->kernels[i]);
    }
    json_close(&json, ']');
    json_close(&json, '}');
    putchar('\n');
}
