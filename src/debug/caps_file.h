// A device's capabilities as a small text file, so that a plan can be made for it on any machine. Each line
// is a key and its values, and a line that starts with # is a comment.
#pragma once

#include <stdio.h>

#include "gpu/device.h"

void caps_file_write(FILE *file, const struct gpu_caps *caps);
// Fails, naming the line or the key, if one is unknown, missing or out of range.
bool caps_file_read(const char *path, struct gpu_caps *caps, struct error *error);
