#include "report/page.h"

#include "base/json.h"
#include "base/text.h"
#include "check/report.h"
#include "report/privacy.h"

#define MOST_LISTED_NODES 10
#define SETTINGS_BYTES (2 * KIB)

static const char *const judgement_names[] = {[JUDGED_RIGHT] = "right",
                                              [JUDGED_WRONG] = "wrong",
                                              [JUDGED_FAILED] = "failed",
                                              [JUDGED_UNDECIDED] = "undecided"};

static bool is_timed(const struct results *results, size_t device) {
    return !error_is_set(&results->devices[device].measurement.failure);
}

// How many times as fast the tested device is.
static double speed_ratio(const struct results *results, size_t other, bool of_prompts) {
    const struct measurement *ours = &results->devices[0].measurement,
                             *theirs = &results->devices[other].measurement;
    return of_prompts ? ours->prompt_speed / theirs->prompt_speed : ours->decode_speed / theirs->decode_speed;
}

static bool is_of_note(const struct record *record) {
    return record_verdict(record) != RIGHT && record_verdict(record) != WARNING;
}

// Names and messages come from models and drivers, and must stay text. `length` may be past the end.
static void print_part(const char *text, size_t length) {
    for (size_t i = 0; i < length && text[i]; i++) {
        const bool is_markup = strchr("\\`*_[]<>|&~#@$!", text[i]);
        printf(is_markup ? "\\%c" : "%c", (unsigned char)text[i] < ' ' ? ' ' : text[i]);
    }
}

static PRINTF_LIKE(1) void print_text(const char *format, ...) {
    char text[2 * KIB];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    print_part(text, sizeof text);
}

#define PRINT_ITEM(label, ...) (printf("- " label ": "), print_text(__VA_ARGS__), putchar('\n'))

// Each of the words or lines, which end with `delimiter`.
static void print_each(const char *text, const char *delimiter, const char *before_first,
                       const char *between) {
    for (const char *before = before_first; *text; before = between) {
        const size_t length = strcspn(text, delimiter);
        printf("%s", before);
        print_part(text, length);
        text += length + (text[length] != '\0');
    }
}

static void print_ratio(double ratio) {
    printf("%.2f times as fast", ratio);
    if (ratio < 1) {
        printf(" (%.0f%% slower)", 100 * (1 - ratio));
    }
}

static void print_verdict(const struct results *results) {
    static const char *const meanings[] = {
        [JUDGED_RIGHT] = "gives this model's results within rounding",
        [JUDGED_WRONG] = "does not give this model's results. Do not use it for this model",
        [JUDGED_FAILED] = "did not run this model to the end",
        [JUDGED_UNDECIDED] = "ran this model, but nothing could be checked"};
    const enum judgement judgement = results_judge(results);
    const struct listed_device *devices = results->inventory.devices;
    printf("**Verdict: %s.** ", judgement_names[judgement]);
    const bool rests_on_nodes = judgement == JUDGED_RIGHT && results_judge_device(results, 0) != JUDGED_RIGHT;
    print_text("%s %s.", devices[0].name,
               rests_on_nodes
                   ? "computes this model's nodes within rounding; its logits are too sensitive to judge by"
                   : meanings[judgement]);
    for (size_t other = 1; is_timed(results, 0) && other < results->inventory.count; other++) {
        if (is_timed(results, other)) {
            print_text(" Beside %s, prompts are ", devices[other].name);
            print_ratio(speed_ratio(results, other, true));
            printf(", and decode is ");
            print_ratio(speed_ratio(results, other, false));
            putchar('.');
        }
    }
    printf(results->inventory.count > 1
               ? "\n"
               : " This llama.cpp has no other GPU backend to compare its speed with.\n");
}

static void print_setting(const struct results *results) {
    const struct listed_device *tested = results->inventory.devices;
    const struct gpu_caps *caps = &results->caps;
    const struct model_facts *model = &results->model;
    printf("\n");
    PRINT_ITEM("GPU", "%s, %.0f MiB", tested->description, (double)tested->total_bytes / (double)MIB);
    if (*caps->name) {
        PRINT_ITEM("Driver", "%s", caps->driver);
        PRINT_ITEM("Capabilities", "%s tier, subgroups of %u", gpu_tier_name(caps->tier),
                   caps->limits.subgroup_size);
    }
    PRINT_ITEM("System", OS_NAME ", %s, %u threads", results->inventory.cpu, os_processor_count());
    PRINT_ITEM("Versions", "Scoria " SCORIA_VERSION ", ggml %s (%s)", results->inventory.ggml_version,
               results->inventory.ggml_commit);
    PRINT_ITEM("Model", "%s, %.2f billion parameters, %.2f GiB", model->description,
               1e-9 * (double)model->parameters, (double)model->bytes / (double)(KIB * MIB));
    printf("- Settings: ");
    if (results->request.gpu_layers < 0) {
        printf("all layers on the GPU");
    } else {
        printf("%d of %d layers on the GPU", results->request.gpu_layers, model->layers + 1);
    }
    char settings[SETTINGS_BYTES] = "";
    privacy_list_settings(settings, sizeof settings);
    print_each(settings, "\n", "; ", ", ");
    putchar('\n');
}

static void print_devices(const struct results *results) {
    printf("\n| Device | Card | Logits | Distance: prompt | decode | Same token | pp%d, tokens/s | tg%d, "
           "tokens/s |\n"
           "|---|---|---|--:|--:|--:|--:|--:|\n",
           results->request.prompt_tokens, results->request.decoded_tokens);
    for (size_t i = 0; i < results->inventory.count; i++) {
        const struct device_result *result = &results->devices[i];
        printf("| ");
        print_text("%s", results->inventory.devices[i].name);
        printf(" | ");
        print_text("%s", results->inventory.devices[i].description);
        printf(" | %s", judgement_names[results_judge_device(results, i)]);
        printf(result->has_logits ? " | %.2g | %.2g | %zu of %d" : " | | |", result->distances.prompt,
               result->distances.decode, result->distances.same_choices, REPORT_ROWS);
        printf(is_timed(results, i) ? " | %.1f | %.1f |\n" : " | | |\n", result->measurement.prompt_speed,
               result->measurement.decode_speed);
    }
    const double tolerance = logits_tolerance(results->noise);
    printf("\nDistances are from the CPU's logits. Rounding alone moves those by %.2g and %.2g, ",
           results->noise.prompt, results->noise.decode);
    printf(logits_can_tell(tolerance) ? "so up to %.2g is right.\n" : "which is too far to judge by.\n",
           tolerance);
}

static void print_nodes(const struct results *results) {
    size_t counts[VERDICT_COUNT], listed = 0;
    results_count_nodes(results, counts);
    printf("\nOf the model's %zu kinds of node, %zu are right, %zu wrong, %zu crashed, %zu left to the CPU "
           "and %zu unchecked.\n",
           results->nodes.count, counts[RIGHT] + counts[WARNING], counts[WRONG], counts[CRASHED],
           counts[DECLINED], counts[UNCHECKED]);
    for (enum verdict verdict = 0; verdict < VERDICT_COUNT; verdict++) {
        for (const struct record *record = results->nodes.first; record; record = record->next) {
            if (record_verdict(record) == verdict && is_of_note(record) && listed < MOST_LISTED_NODES) {
                printf("%s- %s: ", listed++ ? "" : "\n", verdict_name(verdict));
                print_text("%s: %s", record->text, record->outcome.detail.text);
                putchar('\n');
            }
        }
    }
}

void page_print_markdown(const struct results *results) {
    printf("## Scoria report\n\n");
    print_verdict(results);
    print_setting(results);
    print_devices(results);
    for (size_t i = 0; i < results->inventory.count; i++) {
        if (!is_timed(results, i)) {
            putchar('\n');
            print_text("%s failed: %s", results->inventory.devices[i].name,
                       results->devices[i].measurement.failure.text);
            putchar('\n');
        }
    }
    print_nodes(results);
    const struct measurement *tested = &results->devices[0].measurement;
    print_each(tested->warnings, "\n", "\nWarnings:\n\n- ", "\n- ");
    printf("%s", *tested->warnings ? "\n" : "");
    print_each(tested->kernels, " ", "\nKernels: ", ", ");
    printf("%s", *tested->kernels ? "\n" : "");
}

static void write_each(struct json *json, const char *key, const char *text, const char *delimiter) {
    json_open(json, key, '[');
    while (*text) {
        char part[2 * KIB];
        const size_t length = strcspn(text, delimiter);
        TEXT_FORMAT(part, "%.*s", (int)length, text);
        json_string(json, NULL, part);
        text += length + (text[length] != '\0');
    }
    json_close(json, ']');
}

static void write_distances(struct json *json, const char *key, struct distances distances) {
    json_open(json, key, '{');
    json_number(json, "prompt", distances.prompt);
    json_number(json, "decode", distances.decode);
    json_integer(json, "same_tokens", distances.same_choices);
    json_close(json, '}');
}

static void write_device(struct json *json, const struct results *results, size_t device) {
    const struct listed_device *listed = &results->inventory.devices[device];
    const struct device_result *result = &results->devices[device];
    json_open(json, NULL, '{');
    json_string(json, "name", listed->name);
    json_string(json, "backend", listed->backend);
    json_string(json, "description", listed->description);
    json_integer(json, "memory", listed->total_bytes);
    json_string(json, "logits", judgement_names[results_judge_device(results, device)]);
    json_string(json, "failure", result->measurement.failure.text);
    if (result->has_logits) {
        write_distances(json, "distances", result->distances);
    }
    if (is_timed(results, device)) {
        json_number(json, "prompt_speed", result->measurement.prompt_speed);
        json_number(json, "decode_speed", result->measurement.decode_speed);
    }
    if (device > 0 && is_timed(results, device) && is_timed(results, 0)) {
        json_number(json, "prompt_ratio", speed_ratio(results, device, true));
        json_number(json, "decode_ratio", speed_ratio(results, device, false));
    }
    json_close(json, '}');
}

static void write_nodes(struct json *json, const struct results *results) {
    size_t counts[VERDICT_COUNT];
    results_count_nodes(results, counts);
    json_open(json, "node_counts", '{');
    for (enum verdict verdict = 0; verdict < VERDICT_COUNT; verdict++) {
        json_integer(json, verdict_name(verdict), counts[verdict]);
    }
    json_close(json, '}');
    json_open(json, "nodes", '[');
    for (const struct record *record = results->nodes.first; record; record = record->next) {
        if (is_of_note(record)) {
            json_open(json, NULL, '{');
            record_write(json, record);
            json_close(json, '}');
        }
    }
    json_close(json, ']');
}

static void write_setting(struct json *json, const struct results *results) {
    json_string(json, "scoria", SCORIA_VERSION);
    json_string(json, "ggml", results->inventory.ggml_version);
    json_string(json, "ggml_commit", results->inventory.ggml_commit);
    json_string(json, "system", OS_NAME);
    json_string(json, "cpu", results->inventory.cpu);
    if (*results->caps.name) {
        json_string(json, "driver", results->caps.driver);
        json_string(json, "tier", gpu_tier_name(results->caps.tier));
        json_integer(json, "subgroup_size", results->caps.limits.subgroup_size);
    }
    json_open(json, "model", '{');
    json_string(json, "description", results->model.description);
    json_integer(json, "parameters", results->model.parameters);
    json_integer(json, "bytes", results->model.bytes);
    json_close(json, '}');
    json_number(json, "gpu_layers", results->request.gpu_layers);
    json_number(json, "prompt_tokens", results->request.prompt_tokens);
    json_number(json, "decoded_tokens", results->request.decoded_tokens);
    char settings[SETTINGS_BYTES] = "";
    privacy_list_settings(settings, sizeof settings);
    write_each(json, "settings", settings, "\n");
}

void page_print_json(const struct results *results) {
    struct json json = {stdout};
    json_open(&json, NULL, '{');
    json_string(&json, "verdict", judgement_names[results_judge(results)]);
    write_setting(&json, results);
    write_distances(&json, "rounding", results->noise);
    json_number(&json, "tolerance", logits_tolerance(results->noise));
    json_open(&json, "devices", '[');
    for (size_t device = 0; device < results->inventory.count; device++) {
        write_device(&json, results, device);
    }
    json_close(&json, ']');
    write_nodes(&json, results);
    write_each(&json, "warnings", results->devices[0].measurement.warnings, "\n");
    write_each(&json, "kernels", results->devices[0].measurement.kernels, " ");
    json_close(&json, '}');
    putchar('\n');
}
