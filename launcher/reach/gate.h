/* The former names of launcher/batch/pbs_callback.h. */
#include "launcher/batch/pbs_callback.h"
#define GATE_OPTION CALLBACK_OPTION
#define gate_call_back callback_connect
