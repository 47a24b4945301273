/* --torch, and what to write for the options of torchrun. */
#include "launcher/cli/dialect.h"

static const struct option options[] = {
    {{"--torch"}, .flag = JOB_FLAG(torch), .help = "start a PyTorch job, in place of torchrun"},
    {{"--nproc-per-node", "--nproc_per_node"},
     .refusal = "with --torch, use -n N on one host, or -hosts LIST -ppn N"},
    {{"--nnodes", "--node-rank", "--node_rank"},
     .refusal = "one pinrun --torch starts the ranks of all hosts; name those with -hosts"},
    {{"--master-addr", "--master_addr"},
     .refusal = "--torch uses the host of rank 0, or give -x MASTER_ADDR=NAME"},
    {{"--master-port", "--master_port"},
     .refusal = "--torch finds a free port, or give -x MASTER_PORT=N"},
    {{"--standalone", "--rdzv-backend", "--rdzv_backend", "--rdzv-endpoint", "--rdzv_endpoint",
      "--rdzv-id", "--rdzv_id"},
     .refusal = "leave it out, as --torch arranges where the ranks meet"},
    {{"-m", "--module"}, .refusal = "name the interpreter, as in: python -m package.train"},
    {{"--no-python", "--no_python"}, .refusal = "leave it out, as Pin adds no interpreter"},
    {.names = {NULL}},
};

static const struct variable variables[] = {{.names = {NULL}}};

const struct dialect dialect_torch = {"PyTorch", options, variables};
