// Windows' C library has no regular expressions, and its C++ library does.
#include <regex>

extern "C" {
#include "base/pattern.h"
}

struct pattern {
    std::regex compiled;
};

pattern *pattern_create(const char *expression, error *error) {
    try {
        return new pattern{std::regex(expression, std::regex::extended | std::regex::nosubs)};
    } catch (const std::exception &failure) {
        error_set(error, "%s", failure.what());
        return nullptr;
    }
}

void pattern_destroy(pattern *pattern) {
    delete pattern;
}

bool pattern_matches(const pattern *pattern, const char *text) {
    return std::regex_search(text, pattern->compiled);
}
