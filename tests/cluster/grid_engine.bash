# A real Grid Engine for one file of tests: n2 and n3 compute, with 12 slots each, and n4 is the
# master. Its packages are only unpacked, into $PIN_TEST_MPI_ROOT/gridengine, since installing them
# would start servers.
# shellcheck disable=SC2016,SC2154 # Grid Engine has variables too; helpers.bash and batch.bash set ours

UNPACKED=${PIN_TEST_MPI_ROOT-}/gridengine/usr
export SGE_ROOT=$RIG/shared/sge SGE_CELL=default SGE_QMASTER_PORT=6444 SGE_EXECD_PORT=6445

# Jobs inherit the variables of these daemons.
BARE=(env -i PATH=/usr/sbin:/usr/bin SGE_ND=1 SGE_ROOT="$SGE_ROOT" SGE_QMASTER_PORT=6444 SGE_EXECD_PORT=6445)

# sge COMMAND...: runs one of Grid Engine's commands.
sge() {
    host run n4 "$@"
}

make_cell() {
    local common=$SGE_ROOT/default/common
    rm -rf "$SGE_ROOT"
    mkdir -p "$common" "$SGE_ROOT"/spool/{qmaster,execd}
    cp -a "$UNPACKED/../var/lib/gridengine/." "$SGE_ROOT"
    echo n4 >"$common/act_qmaster"
    cat >"$common/bootstrap" <<END
admin_user none
default_domain none
ignore_fqdn true
spooling_method classic
spooling_lib libspoolc
spooling_params $common;$SGE_ROOT/spool/qmaster
binary_path /usr/sbin
qmaster_spool_dir $SGE_ROOT/spool/qmaster
security_mode none
listener_threads 2
worker_threads 2
scheduler_threads 1
END
    sed -e "s|/var/spool/gridengine|$SGE_ROOT/spool|; s|/usr/bin/mail|/bin/true|" \
        -e 's/flush_time=[0-9:]*/& accounting_flush_time=00:00:00/; s/^login_shells.*/login_shells none/' \
        "$UNPACKED/share/gridengine/default-configuration" >"$common/configuration"
    # Classic spooling is plain files, so no spooldefaults is needed; Debian 12's crashes.
    cp -r "$UNPACKED"/share/gridengine/util/resources/{centry,usersets} "$SGE_ROOT/spool/qmaster"
    echo root >"$SGE_ROOT/spool/qmaster/managers"
}

# add_environment NAME CONTROL_SLAVES
add_environment() {
    printf '%s\n' "pe_name $1" 'slots 99' 'user_lists NONE' 'xuser_lists NONE' \
        'start_proc_args NONE' 'stop_proc_args NONE' 'allocation_rule $round_robin' \
        "control_slaves $2" 'job_is_first_task FALSE' 'urgency_slots min' \
        'accounting_summary FALSE' 'qsort_args NONE' >settings
    sge qconf -Ap settings
}

configure_site() {
    sge qconf -as n4
    sge qconf -ah n2,n3
    sge qconf -ssconf | sed 's/^\(flush_[a-z]*_sec\).*/\1 1/; s/^\(schedule_interval\).*/\1 0:0:1/' >settings
    sge qconf -Msconf settings
    add_environment tight TRUE
    add_environment loose FALSE
    sge qconf -sq | sed -e 's/^qname.*/qname all.q/; s/^hostlist.*/hostlist n2 n3/' \
        -e 's/^pe_list.*/pe_list tight loose/; s/^slots.*/slots 12/; s|^shell .*|shell /bin/sh|' \
        -e 's/^load_thresholds.*/load_thresholds NONE/' >settings
    sge qconf -Aq settings
}

queues_are_up() {
    same "$(sge qselect -qs u)" ""
}

grid_engine_start() {
    local name
    [[ -d $UNPACKED ]] || skip "needs Grid Engine's packages in PIN_TEST_MPI_ROOT/gridengine"
    for name in n2 n3 n4; do
        host run "$name" mount -t overlay -o "lowerdir=$UNPACKED:/usr" gridengine /usr
    done
    grep -q ^ana: /etc/group || printf '%s::%d:\n' ana 61001 bo 61002 >>/etc/group
    make_cell
    serve n4 qmaster "${BARE[@]}" sge_qmaster
    eventually host run n4 grep -q ':192C 0*:0000 0A' /proc/net/tcp # it listens on 6444
    configure_site
    serve n2 execd "${BARE[@]}" sge_execd
    serve n3 execd "${BARE[@]}" sge_execd
    eventually queues_are_up
}

# submit USER NAME SCRIPT [OPTION...]: prints the job's id. Its output goes to NAME.out and
# NAME.err, its status to NAME.status, and `mpirun` in it is Pin's.
submit() {
    install -m 666 /dev/null "$2.out"
    install -m 666 /dev/null "$2.err"
    printf '(%s\n)\necho $? >%s.status\n' "$3" "$2" |
        host run n4 setpriv --reuid "$1" --regid "$(id -g "$1")" --clear-groups \
            qsub -terse -cwd -N "$2" -o "$2.out" -e "$2.err" \
            -v PATH="$PREFIX/libexec/pin/compat:$PATH",PIND_TOPOLOGY "${@:4}"
}
