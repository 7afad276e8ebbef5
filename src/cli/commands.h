// The subcommands. Each takes the null-terminated arguments after its name and returns the exit status.
#pragma once

// The last two are the shell's statuses for a program that cannot be started.
enum { STATUS_USAGE = 2, STATUS_NOT_EXECUTABLE = 126, STATUS_NOT_FOUND = 127 };

int command_devices(char **arguments);
int command_run(char **arguments);
// These take their names too, as getopt wants.
int command_check(int argc, char **argv);
int command_kernels(int argc, char **argv);
int command_plan(int argc, char **argv);
int command_tune(int argc, char **argv);
