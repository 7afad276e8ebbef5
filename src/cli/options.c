#include "cli/options.h"

#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "base/log.h"
#include "base/text.h"
#include "cli/commands.h"

#define MOST_OPTIONS 16
#define HELP_COLUMN 25
// getopt's code for a word that is no option, and the first of ours.
#define OPERAND 1
#define FIRST_CODE 256

static bool is_model(const struct command_option *option) {
    return strcmp(option->name, "model") == 0;
}

static void print_help(const struct command_line *line) {
    printf("usage: %s\n\n", line->usage);
    for (const struct command_option *option = line->options; option->name; option++) {
        char label[64];
        TEXT_FORMAT(label, "  %s--%s %s", is_model(option) ? "-m, " : "", option->name,
                    option->value ? option->value : "");
        for (const char *text = option->help; *text; *label = '\0') {
            const size_t length = strcspn(text, "\n");
            printf("%-*s%.*s\n", HELP_COLUMN, label, (int)length, text);
            text += length + (text[length] != '\0');
        }
    }
    printf("%-*sprint this text\n", HELP_COLUMN, "  -h, --help");
    if (line->epilogue) {
        printf("\n%s\n", line->epilogue);
    }
}

int options_refuse(const char *format, ...) {
    struct error error = {0};
    va_list arguments;
    va_start(arguments, format);
    error_set_list(&error, format, arguments);
    va_end(arguments);
    log_line(LOG_ERROR, "%s", error.text);
    return STATUS_USAGE;
}

static int read_number(const struct command_option *option, const char *value) {
    char *end = NULL;
    errno = 0;
    const uint64_t number = *option->number = strtoull(value, &end, 10);
    if (*value >= '0' && *value <= '9' && !*end && !errno && number >= option->least &&
        number <= option->most) {
        return OPTIONS_READ;
    }
    return options_refuse("--%s is '%s'; it takes a whole number from %" PRIu64 " to %" PRIu64, option->name,
                          value, option->least, option->most);
}

static int set(const char *command, const struct command_option *option, const char *value) {
    if (!option) {
        return options_refuse("%s takes no arguments, but got '%s'", command, value);
    }
    if (option->flag) {
        *option->flag = true;
    } else if (option->number) {
        return read_number(option, value);
    } else if (is_model(option) && *option->text) {
        return options_refuse("%s takes one model, but also got '%s'", command, value);
    } else {
        *option->text = value;
    }
    return OPTIONS_READ;
}

int options_read(int argc, char **argv, struct command_line line) {
    struct option known[MOST_OPTIONS + 2] = {{"help", no_argument, NULL, 'h'}};
    const struct command_option *model = NULL;
    for (int i = 0; line.options[i].name; i++) {
        const struct command_option *option = &line.options[i];
        known[i + 1] = (struct option){option->name, option->value != NULL, NULL, FIRST_CODE + i};
        model = is_model(option) ? option : model;
    }
    const char *letters = line.ends_at_operand ? "+:h" : model ? "-:hm:" : "-:h";
    int status = OPTIONS_READ;
    for (int code = 0; status == OPTIONS_READ && code != -1;) {
        const char *word = argv[optind];
        switch (code = getopt_long(argc, argv, letters, known, NULL)) {
        case -1: break;
        case 'h': print_help(&line); return EXIT_SUCCESS;
        case ':': return options_refuse("%s needs a value", word);
        case '?':
            return options_refuse("%s has no option '%s'; see scoria %s --help", argv[0], word, argv[0]);
        case 'm':
        case OPERAND: status = set(argv[0], model, optarg); break;
        default: status = set(argv[0], &line.options[code - FIRST_CODE], optarg);
        }
    }
    while (status == OPTIONS_READ && !line.ends_at_operand && optind < argc) { // after "--"
        status = set(argv[0], model, argv[optind++]);
    }
    return status;
}

bool option_find_file(const char *name, char path[OS_PATH_BYTES], struct error *error) {
    return (os_absolute_path(name, path) && access(path, R_OK) == 0) ||
           error_set(error, "cannot read %s: %s", name, strerror(errno));
}
