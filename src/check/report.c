#include "check/report.h"

const char *verdict_name(enum verdict verdict) {
    static const char *const names[] = {[RIGHT] = "right",       [WRONG] = "wrong",
                                        [DECLINED] = "declined", [CRASHED] = "crashed",
                                        [WARNING] = "warning",   [UNCHECKED] = "unchecked"};
    return names[verdict];
}

static const char *const fault_names[FAULT_COUNT] = {[FAULT_ERROR] = "wrong values",
                                                     [FAULT_STRAY_WRITE] = "stray writes",
                                                     [FAULT_UNREPEATABLE] = "runs differ",
                                                     [FAULT_STATUS] = "error status",
                                                     [FAULT_CRASH] = "crash",
                                                     [FAULT_HANG] = "hang",
                                                     [FAULT_BATCH_DEPENDENT] = "bits depend on the batch",
                                                     [FAULT_MODE_IGNORED] = "unknown modes are accepted"};

size_t report_count(const struct report *report, const char *op, size_t counts[VERDICT_COUNT]) {
    size_t sum = 0;
    memset(counts, 0, VERDICT_COUNT * sizeof *counts);
    for (const struct record *record = report->run->first; record; record = record->next) {
        if (!op || strcmp(op, record->op) == 0) {
            counts[record_verdict(record)]++;
            sum++;
        }
    }
    return sum;
}

static void format_repeat(const struct report *report, const struct record *record, char *text,
                          size_t bytes) {
    (void)snprintf(text, bytes, "%s %s %s", report->command_stem,
                   record->test_case.family ? "--case" : "--op",
                   record->test_case.family ? record->text : record->op);
}

static void print_row(const struct report *report, const char *op) {
    size_t counts[VERDICT_COUNT];
    report_count(report, op, counts);
    printf("| %-23s | %5zu | %5zu | %8zu | %7zu | %8zu | %9zu |\n", op ? op : "All", counts[RIGHT],
           counts[WRONG], counts[DECLINED], counts[CRASHED], counts[WARNING], counts[UNCHECKED]);
}

// Ops are in the order of their first cases.
static void print_table(const struct report *report) {
    printf("| Op                      | Right | Wrong | Declined | Crashed | Warnings | Unchecked |\n"
           "|-------------------------|------:|------:|---------:|--------:|---------:|----------:|\n");
    for (const struct record *record = report->run->first; record; record = record->next) {
        const struct record *first = report->run->first;
        while (first != record && strcmp(first->op, record->op) != 0) {
            first = first->next;
        }
        if (first == record) {
            print_row(report, record->op);
        }
    }
    print_row(report, NULL);
}

static void print_finding(const struct report *report, const struct finding *finding) {
    const struct record *example = &finding->example;
    printf("\n**%s: %s**, in %zu case%s\n\n", example->op, fault_names[example->outcome.fault],
           finding->count, finding->count == 1 ? "" : "s");
    for (size_t i = 0; i < CASE_MAX_PARAMETERS && *finding->shared[i]; i++) {
        printf("- %s\n", finding->shared[i]);
    }
    char repeat[8192];
    format_repeat(report, example, repeat, sizeof repeat);
    printf("- %s `%s`: %s\n- to repeat it: `%s`\n",
           example->test_case.family ? "smallest case" : "first node", example->text,
           example->outcome.detail.text, repeat);
}

static void print_findings(const struct report *report, bool of_warnings) {
    const struct finding *const end = report->findings->items + report->findings->count;
    size_t count = 0, ignoring = 0;
    for (const struct finding *finding = report->findings->items; finding < end; finding++) {
        if ((record_verdict(&finding->example) == WARNING) != of_warnings) {
            continue;
        }
        if (count++ == 0) {
            printf(of_warnings ? "\n### Warnings\n\nStock llama.cpp does not rely on these.\n"
                               : "\n### Faults\n");
        }
        if (finding->example.outcome.fault == FAULT_MODE_IGNORED) {
            ignoring++;
        } else {
            print_finding(report, finding);
        }
    }
    if (ignoring) {
        printf(
            "\n**%zu op%s a source or a word that has no meaning**, so a mode from a fork or a later version "
            "would be ignored.\n",
            ignoring, ignoring == 1 ? " accepts" : "s accept");
    }
}

// A model's nodes are listed when they are declined, since they would run on the CPU.
static void print_skipped(const struct report *report, enum verdict verdict, const char *heading) {
    for (const struct record *record = report->run->first; record; record = record->next) {
        const bool is_of_note = verdict == UNCHECKED || !record->test_case.family || report->run->count == 1;
        if (record_verdict(record) == verdict && is_of_note) {
            printf("%s- `%s`: %s\n", heading, record->text,
                   error_is_set(&record->outcome.detail) ? record->outcome.detail.text
                                                         : "no reason was given");
            heading = "";
        }
    }
}

void report_print_markdown(const struct report *report) {
    const struct device_info *info = &report->run->pool.info;
    printf("## scoria check of %s\n\n", info->device);
    printf("- Device: %s, of the %s backend\n", info->description, info->backend);
    printf("- Driver: %s\n", *report->driver ? report->driver : "unknown");
    printf("- Versions: Scoria " SCORIA_VERSION ", ggml %s (%s)\n", ggml_version(), ggml_commit());
    printf("- Command: `%s`\n\n", report->command);
    print_table(report);
    print_findings(report, false);
    print_findings(report, true);
    print_skipped(report, DECLINED, "\n### Declined\n\n");
    print_skipped(report, UNCHECKED, "\n### Unchecked\n\n");
}

void record_write(struct json *json, const struct record *record) {
    const char *fault = fault_names[record->outcome.fault];
    json_string(json, "op", record->op);
    json_string(json, "case", record->text);
    json_string(json, "verdict", verdict_name(record_verdict(record)));
    json_string(json, "fault", fault ? fault : "");
    json_string(json, "detail", record->outcome.detail.text);
    json_number(json, "nmse", record->outcome.error);
}

static void write_finding(struct json *json, const struct report *report, const struct finding *finding) {
    char repeat[8192];
    format_repeat(report, &finding->example, repeat, sizeof repeat);
    json_open(json, NULL, '{');
    record_write(json, &finding->example);
    json_string(json, "repeat", repeat);
    json_integer(json, "count", finding->count);
    json_open(json, "shared", '[');
    for (size_t i = 0; i < CASE_MAX_PARAMETERS && *finding->shared[i]; i++) {
        json_string(json, NULL, finding->shared[i]);
    }
    json_close(json, ']');
    json_close(json, '}');
}

void report_print_json(const struct report *report) {
    const struct device_info *info = &report->run->pool.info;
    struct json json = {stdout};
    json_open(&json, NULL, '{');
    json_string(&json, "device", info->device);
    json_string(&json, "description", info->description);
    json_string(&json, "backend", info->backend);
    json_string(&json, "driver", report->driver);
    json_string(&json, "scoria", SCORIA_VERSION);
    json_string(&json, "ggml", ggml_version());
    json_integer(&json, "seed", report->run->seed);
    size_t counts[VERDICT_COUNT];
    report_count(report, NULL, counts);
    json_open(&json, "counts", '{');
    for (int verdict = 0; verdict < VERDICT_COUNT; verdict++) {
        json_integer(&json, verdict_name(verdict), counts[verdict]);
    }
    json_close(&json, '}');
    json_open(&json, "findings", '[');
    for (size_t i = 0; i < report->findings->count; i++) {
        write_finding(&json, report, &report->findings->items[i]);
    }
    json_close(&json, ']');
    json_open(&json, "cases", '[');
    for (const struct record *record = report->run->first; record; record = record->next) {
        json_open(&json, NULL, '{');
        record_write(&json, record);
        json_close(&json, '}');
    }
    json_close(&json, ']');
    json_close(&json, '}');
    putchar('\n');
}
