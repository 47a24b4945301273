/* A job's programs and their arguments as one printable line, which bash reads back unchanged. */
#pragma once

#include "launcher/job/job.h"

/* A very long one lacks its end. The caller frees it. */
char *command_line_of(const struct job *job);
