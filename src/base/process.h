// The command's child processes. None outlives it for long.
#pragma once

#include "base/os.h"

#define PROCESS_MAX_AWAITED 64

// One end of a two-way stream of bytes.
typedef intptr_t channel;

struct process {
    intptr_t handle; // 0 if there is none
    channel channel; // its standard input, unless it is in the foreground
    FILE *output;    // both its streams, unless it shares this program's
};

// Starts this program again. `arguments` come after its name, up to a NULL. Without `keeps_output`, all that
// it prints goes to standard error.
bool process_start_self(struct process *process, const char *const arguments[], bool keeps_output,
                        struct error *error);
// The command begins with a file's path. The first keeps the output. The second shares all three streams,
// and is passed the signals that would end this program.
bool process_start(struct process *process, const char *const command[], struct error *error);
bool process_start_in_foreground(struct process *process, const char *const command[], struct error *error);
// Runs the command in this program's place. Returns only on failure.
void process_become(const char *const command[], struct error *error);

// Waits until a channel has bytes or is closed, or until os_seconds reaches the deadline. It skips NULLs.
void process_await(struct process *const processes[], size_t count, double deadline, bool has_news[]);
// Whether it has ended within that time. `status` is then as a shell gives it.
bool process_wait(struct process *process, double seconds, int *status);
// The last line of its output that starts so, without that start. Empty if there is none.
void process_last_line(const struct process *process, const char *start, struct error *line);

// Closes the channel, which asks a child to leave.
void process_hang_up(struct process *process);
// Gives it some seconds to end, kills it, and frees all. `cause` says how it ended and what it printed last.
void process_end(struct process *process, double seconds, struct error *cause);

// In a child of process_start_self.
channel channel_to_parent(void);
// As process_await, for one. Returns whether it has news.
bool channel_await(channel from, double seconds);
// These fail when the other end has gone.
bool channel_send(channel to, const void *data, size_t bytes);
bool channel_receive(channel from, void *data, size_t bytes);
