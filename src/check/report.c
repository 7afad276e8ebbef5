#include "check/report.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

static const char *const verdict_names[] = {[RIGHT] = "right",       [WRONG] = "wrong",
                                            [DECLINED] = "declined", [CRASHED] = "crashed",
                                            [WARNING] = "warning",   [UNCHECKED] = "unchecked"};

static const char *const fault_names[FAULT_COUNT] = {[FAULT_ERROR] = "wrong values",
                                                     [FAULT_STRAY_WRITE] = "stray writes",
                                                     [FAULT_UNREPEATABLE] = "runs differ",
                                                     [FAULT_STATUS] = "error status",
                                                     [FAULT_CRASH] = "crash",
                                                     [FAULT_HANG] = "hang",
                                                     [FAULT_BATCH_DEPENDENT] = "bits depend on the batch",
                                                     [FAULT_MODE_IGNORED] = "unknown modes are accepted"};

size_t report_count(const struct report *report, enum ggml_op op, size_t counts[VERDICT_COUNT]) {
    size_t sum = 0;
    memset(counts, 0, VERDICT_COUNT * sizeof *counts);
    for (const struct record *record = report->survey->first; record; record = record->next) {
        if (op == GGML_OP_NONE || op == record->op) {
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
                   record->test_case.family ? record->text : ggml_op_name(record->op));
}

static void print_table(const struct report *report) {
    printf("| Op                | Right | Wrong | Declined | Crashed | Warnings | Unchecked |\n"
           "|-------------------|------:|------:|---------:|--------:|---------:|----------:|\n");
    for (int i = 1; i <= GGML_OP_COUNT; i++) {
        const enum ggml_op op = i % GGML_OP_COUNT;
        size_t counts[VERDICT_COUNT];
        if (report_count(report, op, counts)) {
            printf("| %-17s | %5zu | %5zu | %8zu | %7zu | %8zu | %9zu |\n",
                   op == GGML_OP_NONE ? "All" : ggml_op_name(op), counts[RIGHT], counts[WRONG],
                   counts[DECLINED], counts[CRASHED], counts[WARNING], counts[UNCHECKED]);
        }
    }
}

static void print_finding(const struct report *report, const struct finding *finding) {
    const struct record *example = &finding->example;
    printf("\n**%s: %s**, in %zu case%s\n\n", ggml_op_name(example->op), fault_names[example->outcome.fault],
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
    for (const struct record *record = report->survey->first; record; record = record->next) {
        const bool is_of_note =
            verdict == UNCHECKED || !record->test_case.family || report->survey->count == 1;
        if (record_verdict(record) == verdict && is_of_note) {
            printf("%s- `%s`: %s\n", heading, record->text,
                   error_is_set(&record->outcome.detail) ? record->outcome.detail.text
                                                         : "no reason was given");
            heading = "";
        }
    }
}

void report_print_markdown(const struct report *report) {
    const struct greeting *greeting = &report->survey->pool.greeting;
    printf("## scoria check of %s\n\n", greeting->device);
    printf("- Device: %s, of the %s backend\n", greeting->description, greeting->backend);
    printf("- Driver: %s\n", *report->driver ? report->driver : "unknown");
    printf("- Versions: Scoria " SCORIA_VERSION ", ggml %s (%s)\n", ggml_version(), ggml_commit());
    printf("- Command: `%s`\n\n", report->command);
    print_table(report);
    print_findings(report, false);
    print_findings(report, true);
    print_skipped(report, DECLINED, "\n### Declined\n\n");
    print_skipped(report, UNCHECKED, "\n### Unchecked\n\n");
}

// Bytes outside ASCII are escaped one by one, since a backend's message may be in any encoding.
static void print_string(const char *before, const char *text) {
    printf("%s\"", before);
    for (const unsigned char *byte = (const unsigned char *)text; *byte; byte++) {
        printf(*byte < ' ' || *byte > '~' || *byte == '"' || *byte == '\\' ? "\\u%04x" : "%c", *byte);
    }
    putchar('"');
}

static void print_record_fields(const struct record *record) {
    print_string("\"op\": ", ggml_op_name(record->op));
    print_string(", \"case\": ", record->text);
    print_string(", \"verdict\": ", verdict_names[record_verdict(record)]);
    print_string(", \"fault\": ",
                 fault_names[record->outcome.fault] ? fault_names[record->outcome.fault] : "");
    print_string(", \"detail\": ", record->outcome.detail.text);
    printf(isfinite(record->outcome.error) ? ", \"nmse\": %g" : ", \"nmse\": null", record->outcome.error);
}

static void print_finding_object(const struct report *report, const struct finding *finding) {
    char repeat[8192];
    format_repeat(report, &finding->example, repeat, sizeof repeat);
    print_record_fields(&finding->example);
    print_string(", \"repeat\": ", repeat);
    printf(", \"count\": %zu, \"shared\": [", finding->count);
    for (size_t i = 0; i < CASE_MAX_PARAMETERS && *finding->shared[i]; i++) {
        print_string(i ? ", " : "", finding->shared[i]);
    }
    printf("]}");
}

void report_print_json(const struct report *report) {
    const struct greeting *greeting = &report->survey->pool.greeting;
    print_string("{\"device\": ", greeting->device);
    print_string(", \"description\": ", greeting->description);
    print_string(", \"backend\": ", greeting->backend);
    print_string(", \"driver\": ", report->driver);
    print_string(", \"scoria\": ", SCORIA_VERSION);
    print_string(", \"ggml\": ", ggml_version());
    printf(", \"seed\": %" PRIu64 ",\n\"counts\": {", report->survey->seed);
    size_t counts[VERDICT_COUNT];
    report_count(report, GGML_OP_NONE, counts);
    for (int verdict = 0; verdict < VERDICT_COUNT; verdict++) {
        printf("%s\"%s\": %zu", verdict ? ", " : "", verdict_names[verdict], counts[verdict]);
    }
    printf("},\n\"findings\": [");
    for (size_t i = 0; i < report->findings->count; i++) {
        printf("%s\n{", i ? "," : "");
        print_finding_object(report, &report->findings->items[i]);
    }
    printf("],\n\"cases\": [");
    for (const struct record *record = report->survey->first; record; record = record->next) {
        printf("\n{");
        print_record_fields(record);
        printf(record->next ? "}," : "}");
    }
    printf("]}\n");
}
