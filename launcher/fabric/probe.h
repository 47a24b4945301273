/* The fabric check: a job of one probe on each host, wired up through PMI-1. See pin-fabric(7). */
#pragma once

/* Runs one probe and returns its exit status. Rank 0 prints the report on stdout, and alone
 * returns 1 if the fabric is at fault, after all probes have finalized. */
int fabric_probe_main(void);
