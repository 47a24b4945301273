/* The MCA keys that Open MPI's launcher reads, in the spelling of release 4. pin-switching(7) lists
 * those that are ignored. */
#include "launcher/batch/batch.h"
#include "launcher/cli/dialect.h"
#include "launcher/cli/variables.h"

static int set_physical(struct parser *p, const char *value)
{
    return read_switch(value, &p->rankfile_physical, p->err);
}

/* Turning either key off restores the default, which is neither of them. */
static int set_crowding_if(struct parser *p, const char *value, enum pin_crowding crowding)
{
    bool on;
    if (read_switch(value, &on, p->err) < 0)
        return -1;
    if (on || p->job->crowding == crowding)
        p->job->crowding = on ? crowding : PIN_CROWDING_WARN;
    return 0;
}

static int set_oversubscribe(struct parser *p, const char *value)
{
    return set_crowding_if(p, value, PIN_CROWDING_ALLOW);
}

static int set_no_oversubscribe(struct parser *p, const char *value)
{
    return set_crowding_if(p, value, PIN_CROWDING_REFUSE);
}

static int set_mapper(struct parser *p, const char *value)
{
    return is_one_of(value, "seq") ? set_mapping(p, value) : 0;
}

static int set_memory_allocation(struct parser *p, const char *value)
{
    p->job->memory_policy = MEMORY_BIND;
    return is_one_of(value, "local_only") ? 0 : refuse_word(value, "none local_only", p->err);
}

/* Whether a choice of components, such as "rsh" or "^slurm,tm", leaves out the batch system's. */
static bool leaves_out_batch_system(const struct parser *p, const char *value)
{
    const char *components = batch_mca_components(&p->layers[LAYER_INHERITED]);
    bool excludes = *value == '^', named = false;
    struct strings names = split(value + excludes, ",");
    for (size_t i = 0; components && i < names.count; i++)
        named |= is_one_of(names.items[i], components);
    strings_clear(&names);
    return components && named == excludes;
}

static int set_launch_components(struct parser *p, const char *value)
{
    p->job->starter = leaves_out_batch_system(p, value) ? START_SHELL : START_DEFAULT;
    return 0;
}

static int set_disable_qrsh(struct parser *p, const char *value)
{
    bool disables;
    if (read_switch(value, &disables, p->err) < 0)
        return -1;
    p->remote.avoids_qrsh = disables && leaves_out_batch_system(p, "^gridengine");
    return 0;
}

static int set_allocation_components(struct parser *p, const char *value)
{
    p->ignores_batch_hosts = leaves_out_batch_system(p, value);
    return 0;
}

static int set_allocation_required(struct parser *p, const char *value)
{
    return read_switch(value, &p->needs_batch_hosts, p->err);
}

static int set_kill_delay(struct parser *p, const char *value)
{
    return read_duration(value, &p->job->kill_after, p->err);
}

static int export_list(struct parser *p, const char *value)
{
    struct strings words =
        split(value, variable_value(p, MCA("mca_base_env_list_delimiter")) ?: ";");
    int result = 0;
    for (size_t i = 0; i < words.count && result == 0; i++)
        result = *words.items[i] ? export_variable(p, LAYER_GENV, words.items[i]) : 0;
    strings_clear(&words);
    return result;
}

#define PLACEMENT FOR_SEGMENT, .top_level = true

const struct variable mca_keys[] = {
    {{MCA("rmaps")}, set_mapper, PLACEMENT},
    {{MCA("rmaps_base_bycore"), MCA("rmaps_base_byslot")},
     set_mapping,
     PLACEMENT,
     .preset = "core"},
    {{MCA("rmaps_base_bynode")}, set_mapping, PLACEMENT, .preset = "node"},
    {{MCA("mapby"), MCA("map_by"), MCA("rmaps_base_schedule_policy"),
      MCA("rmaps_default_mapping_policy"), MCA("rmaps_base_mapping_policy")},
     set_mapping,
     PLACEMENT},
    {{MCA("rmaps_ppr_pattern"), MCA("rmaps_base_pattern")}, set_ppr, PLACEMENT},
    {{MCA("rmaps_ppr_pernode"), MCA("rmaps_base_pernode")},
     set_ranks_per_host,
     PLACEMENT,
     .preset = "1"},
    {{MCA("rmaps_ppr_n_pernode"), MCA("rmaps_base_n_pernode")},
     set_ranks_per_host,
     PLACEMENT,
     .neutral = "0"},
    {{MCA("rmaps_ppr_n_persocket"), MCA("rmaps_base_n_persocket")},
     set_ranks_per_socket,
     PLACEMENT,
     .neutral = "0"},
    {{MCA("rmaps_base_cpus_per_proc"), MCA("rmaps_base_cpus_per_rank")},
     set_width,
     PLACEMENT,
     .neutral = "0"},
    {{MCA("rankby"), MCA("rank_by"), MCA("rmaps_default_ranking_policy"),
      MCA("rmaps_base_ranking_policy")},
     set_ranking,
     PLACEMENT},
    {{MCA("hwloc_base_bind_to_core")}, set_binding, PLACEMENT, .preset = "core"},
    {{MCA("hwloc_base_bind_to_socket")}, set_binding, PLACEMENT, .preset = "socket"},
    {{MCA("bindto"), MCA("bind_to"), MCA("hwloc_default_binding_policy"),
      MCA("hwloc_base_binding_policy")},
     set_binding,
     PLACEMENT},
    {{MCA("hwloc_default_cpu_list"), MCA("hwloc_base_slot_list"), MCA("hwloc_base_cpu_set"),
      MCA("hwloc_base_cpu_list")},
     set_pool,
     PLACEMENT},
    {{MCA("hwloc_base_use_hwthreads_as_cpus")}, set_counts_threads, PLACEMENT},
    {{MCA("orte_rankfile"), MCA("rmaps_rank_file_path")}, set_rankfile, PLACEMENT},
    {{MCA("rmaps_rank_file_physical")}, .set = set_physical},
    {{MCA("hwloc_default_mem_alloc_policy"), MCA("hwloc_base_mem_alloc_policy")},
     set_memory_allocation,
     .neutral = "none"},
    {{MCA("rmaps_base_oversubscribe")}, .set = set_oversubscribe},
    {{MCA("rmaps_base_no_oversubscribe")}, .set = set_no_oversubscribe},

    {{MCA("ras_testrm_hostfile"), MCA("orte_default_hostfile")},
     set_optional_hostfile,
     .top_level = true},
    {{MCA("orte_default_dash_host")}, set_default_hosts, .top_level = true},
    {{MCA("rmaps_base_no_schedule_local")}, set_nolocal, .top_level = true},
    {{MCA("ras")}, .set = set_allocation_components},
    {{MCA("orte_allocation_required")}, set_allocation_required, .top_level = true},
    {{MCA("plm")}, .set = set_launch_components},
    {{MCA("orte_rsh_agent"), MCA("orte_ssh_agent"), MCA("plm_rsh_agent")}, .set = set_rsh_agent},
    {{MCA("plm_rsh_disable_qrsh")}, .set = set_disable_qrsh},
    {{MCA("plm_rsh_args")}, .set = set_rsh_arguments},
    {{MCA("orte_launch_agent")}, .set = set_launch_agent},
    {{MCA("orte_startup_timeout")}, set_connect_timeout, .neutral = "0"},

    {{MCA("mca_base_env_list")}, export_list, .top_level = true},
    {{MCA("orte_fork_agent"), MCA("odls_base_exec_agent")}, set_exec_agent, .top_level = true},
    {{MCA("orte_set_max_sys_limits"), MCA("opal_set_max_sys_limits")}, set_limits, .neutral = "0"},
    {{MCA("orte_do_not_launch")}, set_dry_run, .preset = "yes"},
    {{MCA("orte_enable_recovery"), MCA("state_base_recoverable")}, set_keep_going, .preset = "yes"},
    {{MCA("orte_abort_on_non_zero_status"), MCA("state_base_error_non_zero_exit")},
     .set = set_status_is_fatal},
    {{MCA("orte_allowed_exit_without_sync")}, set_finalize_optional, .preset = "yes"},
    {{MCA("odls_base_sigkill_timeout")}, .set = set_kill_delay},
    {{MCA("ess_hnp_forward_signals"), MCA("ess_base_forward_signals")},
     .set = check_forwarded_signals},
    {{MCA("rtos"), MCA("runtime_options")}, set_runtime_options, .top_level = true},

    {{MCA("orte_tag_output"), MCA("iof_tag_output")}, set_tagging, .top_level = true},
    {{MCA("orte_timestamp_output"), MCA("iof_timestamp_output")},
     set_output,
     .top_level = true,
     .preset = "timestamp"},
    {{MCA("iof_base_redirect_app_stderr_to_stdout")},
     set_output,
     .top_level = true,
     .preset = "merge"},
    {{MCA("display")}, .set = set_display},
    {{MCA("hwloc_base_report_bindings"), MCA("rmaps_base_display_map"),
      MCA("rmaps_base_display_devel_map"), MCA("rmaps_base_display_diffable_map"),
      MCA("orte_output_debugger_proctable")},
     .set = set_report},

    {{MCA("orte_xml_output"), MCA("orte_xml_file"), MCA("iof_xml_output")},
     .refusal = HINT_OUTPUT_FILES},
    {{MCA("orte_xterm")}, .neutral = "none", .refusal = HINT_TOOL_FIRST},
    {{MCA("orte_max_vm_size")}, .neutral = "-1", .refusal = HINT_NAME_HOSTS},
    {{MCA("orte_set_default_slots"), MCA("orte_set_default_slots_override"),
      MCA("ras_slurm_use_entire_allocation")},
     .neutral = "cores 0 false no",
     .refusal = "give the ranks a host with -ppn, or as slots= in the host file"},
    {{MCA("hwloc_base_topo_file"), MCA("hwloc_use_topo_file"), MCA("rmaps_base_topology"),
      MCA("ras_simulator_num_nodes")},
     .refusal = "use --dry-run --topology"},
    {{MCA("ras_base_multiplier")}, .neutral = "1", .refusal = HINT_NAME_HOSTS},
    {{MCA("orte_max_restarts"), MCA("state_base_max_restarts"), MCA("state_base_continuous"),
      MCA("state_base_autorestart"), MCA("state_base_notify_errors"),
      MCA("rmaps_resilient_fault_grp_file")},
     .refusal = HINT_OWN_LAUNCHER},
    {{MCA("orte_server"), MCA("orte_report_events"), MCA("ras_slurm_enable_dyn_alloc")},
     .refusal = HINT_OWN_LAUNCHER},
    {.names = {NULL}},
};
