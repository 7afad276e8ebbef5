// The two printed forms of a report. docs/report.md describes them.
#pragma once

#include "report/results.h"

void page_print_markdown(const struct results *results);
void page_print_json(const struct results *results);
