#include <stdio.h>
#include <string.h>

#include "base/log.h"
#include "cli/commands.h"

static const char usage[] =
    "Scoria is a Vulkan backend for llama.cpp.\n"
    "\n"
    "usage:\n"
    "  scoria devices              list each GPU with its driver, memory and tier, or why it is unusable\n"
    "  scoria run PROGRAM ARGS...  run a llama.cpp program with Scoria loaded and selected\n"
    "  scoria tune MODEL.gguf      search for a model's fastest kernels, once; see scoria tune --help\n"
    "  scoria check [OPTION...]    test a device of any ggml backend; see scoria check --help\n"
    "  scoria plan MODEL.gguf      print a model's dispatches, for any device; see scoria plan --help\n"
    "  scoria kernels [OPTION...]  compile a device's kernels and print their statistics; see its --help\n"
    "  scoria --version            print Scoria's version and the ggml version that it loads into\n"
    "  scoria --help               print this text\n"
    "\n"
    "example:\n"
    "  scoria run llama-server -m model.gguf\n"
    "\n"
    "SCORIA_DEVICES chooses the devices: indices such as 0,2, or software, or all. The default is every "
    "GPU.\n";

static bool is_help(const char *argument) {
    return argument && (strcmp(argument, "--help") == 0 || strcmp(argument, "-h") == 0);
}

int main(int argc, char **argv) {
    if (argc < 2) {
        (void)fputs(usage, stderr);
        return STATUS_USAGE;
    }
    if (strcmp(argv[1], "check") == 0) {
        return command_check(argc - 1, argv + 1);
    }
    if (strcmp(argv[1], "kernels") == 0) {
        return command_kernels(argc - 1, argv + 1);
    }
    if (strcmp(argv[1], "plan") == 0) {
        return command_plan(argc - 1, argv + 1);
    }
    if (strcmp(argv[1], "tune") == 0) {
        return command_tune(argc - 1, argv + 1);
    }
    if (is_help(argv[1]) || is_help(argv[2])) {
        (void)fputs(usage, stdout);
        return EXIT_SUCCESS;
    }
    if (strcmp(argv[1], "--version") == 0) {
        puts("scoria " SCORIA_VERSION " (for ggml " SCORIA_GGML_VERSION ")");
        return EXIT_SUCCESS;
    }
    if (strcmp(argv[1], "devices") == 0) {
        return command_devices(argv + 2);
    }
    if (strcmp(argv[1], "run") == 0) {
        return command_run(argv + 2);
    }
    log_line(LOG_ERROR, "unknown command '%s'; see scoria --help", argv[1]);
    return STATUS_USAGE;
}
