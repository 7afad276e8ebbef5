#include "cli/options.h"

#include <errno.h>
#include <getopt.h>
#include <inttypes.h>

bool option_read_number(const char *name, uint64_t least, uint64_t most, uint64_t *number,
                        struct error *error) {
    char *end = NULL;
    errno = 0;
    *number = strtoull(optarg, &end, 10);
    return (*optarg >= '0' && *optarg <= '9' && !*end && !errno && *number >= least && *number <= most) ||
           error_set(error, "--%s is '%s'; it takes a whole number from %" PRIu64 " to %" PRIu64, name,
                     optarg, least, most);
}

void option_read_model(const char *command, char **argv, int option, const char **model,
                       struct error *error) {
    if (option == ':') {
        error_set(error, "%s needs a value", argv[optind - 1]);
    } else if (option == '?') {
        error_set(error, "%s has no option '%s'; see scoria %s --help", command, argv[optind - 1], command);
    } else if (*model) {
        error_set(error, "%s takes one model, but also got '%s'", command, optarg);
    } else {
        *model = optarg;
    }
}
