#include "report/privacy.h"

#include <ctype.h>

#include "base/os.h"
#include "base/text.h"

#define DELIMITERS " \t\n'\"`()"
#define PLAIN_VALUE "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_,-"

static bool is_slash(char letter) {
    return letter == '/' || letter == '\\';
}

// Windows spells one path with either slash. A message that was cut short may end within it.
static size_t match_path(const char *text, const char *path) {
    size_t length = 0;
    while (path[length] &&
           (text[length] == path[length] || (is_slash(text[length]) && is_slash(path[length])))) {
        length++;
    }
    return length > 1 && (!path[length] || !text[length]) ? length : 0;
}

// The length of the folders at the start of a word that is an absolute path.
static size_t match_folders(const char *word) {
    const bool is_path =
        is_slash(*word) || (isalpha((unsigned char)*word) && word[1] == ':' && is_slash(word[2]));
    size_t length = is_path ? strcspn(word, DELIMITERS) : 0;
    while (length && !is_slash(word[length - 1])) {
        length--;
    }
    return length;
}

void privacy_scrub(char *text, size_t bytes, const char *const paths[]) {
    char home[OS_PATH_BYTES] = "", scrubbed[4 * KIB] = "";
    os_path_variable(OS_HOME_VARIABLE, home);
    for (const char *rest = text; *rest;) {
        size_t known = 0;
        for (const char *const *path = paths; *path; path++) {
            known = max_u64(known, match_path(rest, *path));
        }
        known = known ? known : match_path(rest, home);
        const size_t folders = rest == text || strchr(DELIMITERS, rest[-1]) ? match_folders(rest) : 0;
        if (known || folders) {
            TEXT_APPEND(scrubbed, "...");
            rest += known ? known : folders - 1;
            rest += known && match_folders(rest) ? match_folders(rest) - 1 : 0;
        }
        if (*rest) {
            TEXT_APPEND(scrubbed, "%c", *rest++);
        }
    }
    text_format(text, bytes, "%s", scrubbed);
}

void privacy_list_settings(char *text, size_t bytes) {
    for (char **entry = os_environment(); *entry; entry++) {
        const int length = (int)strcspn(*entry, "=");
        const char *value = *entry + length + ((*entry)[length] != '\0');
        const bool is_set_by_scoria =
            text_starts_with(*entry, "GGML_BACKEND_PATH=") || text_starts_with(*entry, "GGML_NO_BACKTRACE=");
        if ((text_starts_with(*entry, "SCORIA_") || text_starts_with(*entry, "GGML_")) && !is_set_by_scoria) {
            text_append(text, bytes, "%.*s=%s\n", length, *entry,
                        value[strspn(value, PLAIN_VALUE)] ? "..." : value);
        }
    }
}
