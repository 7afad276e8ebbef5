// What is the same on every system. The rest is in process_system.c.
#include "base/process.h"

#include "base/process_system.h"
#include "base/text.h"

bool process_start_self(struct process *process, const char *const arguments[], bool keeps_output,
                        struct error *error) {
    const char *command[SELF_MAX_WORDS + 1] = {0};
    size_t count = 0;
    const char *file = system_self_command(command, &count);
    while (*arguments && count < SELF_MAX_WORDS) {
        command[count++] = *arguments++;
    }
    return system_start(process, file, command, keeps_output ? STREAMS_KEPT : STREAMS_TO_ERROR, error);
}

bool process_start(struct process *process, const char *const command[], struct error *error) {
    return system_start(process, command[0], command, STREAMS_KEPT, error);
}

bool process_start_in_foreground(struct process *process, const char *const command[], struct error *error) {
    return system_start(process, command[0], command, STREAMS_SHARED, error);
}

bool channel_await(channel from, double seconds) {
    struct process *process = &(struct process){.channel = from};
    bool has_news = false;
    process_await(&process, 1, os_seconds() + seconds, &has_news);
    return has_news;
}

bool process_wait(struct process *process, double seconds, int *status) {
    return system_wait(process, seconds, status, &(struct error){0});
}

void process_last_line(const struct process *process, const char *start, struct error *line) {
    char text[4096];
    *line = (struct error){0};
    const bool has_output = process->output && fseek(process->output, 0, SEEK_SET) == 0;
    while (has_output && fgets(text, sizeof text, process->output)) {
        if (text_starts_with(text, start) && strspn(text, " \t\r\n") < strlen(text)) {
            const char *rest = text + strlen(start);
            TEXT_FORMAT(line->text, "%.*s", (int)strcspn(rest, "\r\n"), rest);
        }
    }
}

void process_end(struct process *process, double seconds, struct error *cause) {
    struct error ending = {0}, line;
    int status = 0;
    if (!system_wait(process, seconds, &status, &ending)) {
        system_kill(process);
        error_set(&ending, "Killed");
    }
    process_last_line(process, "", &line);
    error_set(cause, "%s%s%s", ending.text, error_is_set(&line) ? ", after: " : "", line.text);
    process_hang_up(process);
    system_release(process);
    if (process->output) {
        (void)fclose(process->output);
    }
    *process = (struct process){0};
}
