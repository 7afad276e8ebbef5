// What `scoria run` tells the plug-in in the program that it starts, through one variable. While that is set,
// Scoria's devices come before any others, and a plug-in that has none to offer ends the program.
#pragma once

#define LAUNCH_VARIABLE "SCORIA_RUN"

// The plug-in ends the program as soon as it has a device, with LAUNCH_STATUS_WORKS.
#define LAUNCH_TRIAL "trial"
// Nothing more.
#define LAUNCH_REQUIRED "required"
// Any other value is the path of a file, to which the plug-in appends these.
#define LAUNCH_LOADED 'L'
#define LAUNCH_USED 'U'
#define LAUNCH_REFUSED 'R' // and it has said why

#define LAUNCH_STATUS_WORKS 86
