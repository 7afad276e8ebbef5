// The subcommands. Each takes the arguments from its own name on, and returns the exit status.
#pragma once

// The last two are the shell's statuses for a program that cannot be started.
enum { STATUS_USAGE = 2, STATUS_NOT_EXECUTABLE = 126, STATUS_NOT_FOUND = 127 };

int command_check(int argc, char **argv);
int command_devices(int argc, char **argv);
int command_kernels(int argc, char **argv);
int command_plan(int argc, char **argv);
int command_report(int argc, char **argv);
int command_run(int argc, char **argv);
int command_tune(int argc, char **argv);
