/* The test of one link: messages there and back, doubling in size until one fails. */
#pragma once

#include "launcher/fabric/endpoint.h"

/* Runs each connected side that is given a zeroed outcome to fill; on loopback that is both. */
void transfer_run(const struct endpoint *endpoint, struct outcome *caller, struct outcome *echo);
