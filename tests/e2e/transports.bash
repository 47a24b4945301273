# Asking each MPI library what it sends over. The questions are in files, as a variable of the
# library would count as the user's choice, and turn off the very settings that are tested.
# shellcheck shell=bash

# ask_for_transports: for jobs in this folder, whose HOME is here too.
ask_for_transports() {
    mkdir -p .openmpi
    printf '%s_base_verbose = 50\n' pml btl mtl >.openmpi/mca-params.conf
    echo UCX_LOG_LEVEL=info >ucx.conf
    export HOME=$PWD I_MPI_DEBUG=2
}

# transports_in FILE...: the choices that a job's output names, each once.
transports_in() {
    local open_mpi='component [a-z0-9]+ selected|init of component [a-z]+ returned success'
    open_mpi+='|Using [a-z]+ btl'
    grep -Eho "$open_mpi|(tag|rma|amo|am)\([a-z_]+/[^)]*\)|libfabric provider: .*" "$@" | sort -u
}
