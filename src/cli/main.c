#include <stdio.h>
#include <string.h>

#include "abi/release.h"
#include "base/log.h"
#include "cli/commands.h"

static const char usage[] =
    "Scoria is a Vulkan backend for llama.cpp.\n"
    "\n"
    "usage:\n"
    "  scoria devices              list each GPU with its driver, memory and tier, or why it is unusable\n"
    "  scoria run PROGRAM ARGS...  run a llama.cpp program with Scoria loaded and selected\n"
    "  scoria report MODEL.gguf    say whether Scoria is right on a model, and how much faster or slower\n"
    "  scoria tune MODEL.gguf      search for a model's fastest kernels, once\n"
    "  scoria check [OPTION...]    test a device of any ggml backend\n"
    "  scoria plan MODEL.gguf      print a model's dispatches, for any device\n"
    "  scoria kernels [OPTION...]  compile a device's kernels and print their statistics\n"
    "  scoria --version            print Scoria's version, and the llama.cpp releases that it knows\n"
    "  scoria --help               print this text; each subcommand has its own too\n"
    "\n"
    "example:\n"
    "  scoria run llama-server -m model.gguf\n"
    "\n"
    "SCORIA_DEVICES chooses the devices: indices such as 0,2, or software, or all. The default is every "
    "GPU.\n";

static const struct {
    const char *name;
    int (*run)(int argc, char **argv);
} commands[] = {{"devices", command_devices}, {"run", command_run},     {"report", command_report},
                {"tune", command_tune},       {"check", command_check}, {"plan", command_plan},
                {"kernels", command_kernels}};

int main(int argc, char **argv) {
    if (argc < 2) {
        (void)fputs(usage, stderr);
        return STATUS_USAGE;
    }
    os_print_utf8();
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        if (strcmp(argv[1], commands[i].name) == 0) {
            return commands[i].run(argc - 1, argv + 1);
        }
    }
    if (strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0) {
        (void)fputs(usage, stdout);
        return EXIT_SUCCESS;
    }
    if (strcmp(argv[1], "--version") == 0) {
        puts("scoria " SCORIA_VERSION " (for ggml " SCORIA_GGML_VERSION ")\n"
             "It knows llama.cpp " RELEASES_KNOWN ".\n"
             "It checks any other as it loads.");
        return EXIT_SUCCESS;
    }
    log_line(LOG_ERROR, "unknown command '%s'; see scoria --help", argv[1]);
    return STATUS_USAGE;
}
