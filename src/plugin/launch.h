// The plug-in's side of `scoria run` (base/launch.h). Without that, these do nothing.
#pragma once

#include <stdbool.h>

// Ends the program, which would carry on without Scoria. The cause has been printed.
void launch_report_failure(void);
bool launch_is_watching(void);
// Ends a trial.
void launch_report_loading(void);
void launch_report_use(void);
