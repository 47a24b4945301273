/* The choice of a port and the libraries' variables, on a made-up sysfs. */
#include "launcher/agent/setup/fabric.h"

#include "launcher/fabric/ports.h"
#include "tests/unit/tree_fixture.h"

static char *sysfs;
static struct strings env;
static struct config_files config;
static bool has_gpu;
static struct pin_error err;

static int set_up(void **state)
{
    if (tree_create(state) < 0)
        return -1;
    sysfs = *state;
    return setenv("SYSFS_PATH", sysfs, 1);
}

static int tear_down(void **state)
{
    strings_clear(&env);
    config_files_clear(&config);
    has_gpu = false;
    return tree_remove(state);
}

static void write_attribute(const char *device, const char *name, const char *text)
{
    char *line = xformat("%s\n", text);
    tree_write(sysfs, line, "class/infiniband/%s/ports/1/%s", device, name);
    free(line);
}

static void add_port(const char *device, const char *state, const char *link_layer)
{
    write_attribute(device, "state", state);
    write_attribute(device, "link_layer", link_layer);
}

static void assert_chosen(const char *wanted, const char *name)
{
    struct pin_port port;
    assert_int_equal(ports_choose(wanted, &port, &err), 0);
    assert_string_equal(port.name, name);
}

static void assert_variable(const char *name, const char *value)
{
    assert_non_null(env_get(&env, name));
    assert_string_equal(env_get(&env, name), value);
}

static int configure(enum fabric fabric, bool is_preference, const char *interface)
{
    return fabric_configure(
        &env, &config, &(struct fabric_choice){fabric, is_preference, interface, has_gpu}, &err);
}

static void an_active_infiniband_port_is_chosen_among_those_wanted(void **state)
{
    (void)state;
    add_port("mlx5_0", "1: DOWN", "InfiniBand");
    add_port("mlx5_1", "4: ACTIVE", "Ethernet");
    add_port("mlx5_10", "4: ACTIVE", "InfiniBand");
    assert_chosen(NULL, "mlx5_10:1");
    assert_chosen("all", "mlx5_10:1");
    assert_chosen("eth0,mlx5_0:1,mlx5_1:1", "mlx5_1:1");
    assert_chosen("mlx5_1", "mlx5_1:1");
    assert_chosen("^mlx5_10:1", "mlx5_1:1");

    struct pin_port port;
    assert_int_equal(ports_choose("mlx4_0:1", &port, &err), -1);
    assert_non_null(strstr(err.text, "UCX_NET_DEVICES=mlx4_0:1"));
    assert_non_null(strstr(err.text, "mlx5_0:1 is DOWN, mlx5_1:1 is ACTIVE"));
}

static void roce_takes_version_two_over_ipv4(void **state)
{
    (void)state;
    for (unsigned index = 0; index < 4; index++) {
        char file[32];
        snprintf(file, sizeof file, "gids/%u", index);
        write_attribute("mlx5_0", file,
                        index < 2 ? "fe80:0000:0000:0000:0202:c9ff:fe00:0001"
                                  : "0000:0000:0000:0000:0000:ffff:0a00:0001");
        snprintf(file, sizeof file, "gid_attrs/types/%u", index);
        write_attribute("mlx5_0", file, index % 2 ? "RoCE v2" : "IB/RoCE v1");
    }
    assert_int_equal(port_best_gid(&(struct pin_port){.device = "mlx5_0", .number = 1}), 3);
}

static void auto_sets_nothing(void **state)
{
    (void)state;
    assert_int_equal(configure(FABRIC_AUTO, false, NULL), 0);
    assert_int_equal(env.count, 0);
}

static void old_names_are_renewed_for_a_recent_intel_mpi(void **state)
{
    (void)state;
    tree_write(sysfs, "", "bin/hydra_bstrap_proxy");
    config.mpi.prefix = xstrdup(sysfs);
    static const char *const cases[][2] = {
        {"shm:ofa", "shm:ofi"}, {"SHM:DAPL", "shm:ofi"}, {"tcp", "ofi"}, {"dapl:dapl", "ofi"},
        {"shm:tmi", "shm:ofi"}, {"shm", "shm"},          {"ofi", "ofi"}, {"", ""}};
    for (size_t i = 0; i < PIN_COUNT(cases); i++) {
        env_set(&env, "I_MPI_FABRICS", "%s", cases[i][0]);
        assert_int_equal(configure(FABRIC_AUTO, true, NULL), 0);
        assert_variable("I_MPI_FABRICS", cases[i][1]);
    }
}

static void the_users_settings_beat_a_preference_but_not_a_demand(void **state)
{
    (void)state;
    env_put(&env, "OMPI_MCA_mtl=psm2");
    env_put(&env, "FI_PROVIDER=psm2");
    assert_int_equal(configure(FABRIC_TCP, true, NULL), 0);
    assert_null(env_get(&env, "OMPI_MCA_pml"));
    assert_null(env_get(&env, "I_MPI_OFI_PROVIDER"));
    assert_variable("UCX_TLS", "self,sm,tcp");

    assert_int_equal(configure(FABRIC_TCP, false, NULL), 0);
    assert_variable("OMPI_MCA_pml", "ob1");
    assert_variable("FI_PROVIDER", "tcp");
}

static void verbs_need_an_active_port(void **state)
{
    (void)state;
    add_port("mlx4_0", "2: INIT", "InfiniBand");
    assert_int_equal(configure(FABRIC_VERBS, false, NULL), -1);
    assert_non_null(strstr(err.text, "mlx4_0:1 is INIT"));
    assert_non_null(strstr(err.text, "subnet manager"));
    assert_int_equal(configure(FABRIC_VERBS, true, NULL), 1);
    assert_non_null(strstr(err.text, "prefers verbs, but the MPI library must choose: "));
    assert_int_equal(env.count, 0);

    add_port("mlx4_0", "4: ACTIVE", "InfiniBand");
    assert_int_equal(configure(FABRIC_VERBS, true, NULL), 0);
    assert_variable("UCX_TLS", "self,sm,ib");
    assert_variable("I_MPI_OFI_PROVIDER", "verbs");
    assert_null(env_get(&env, "OMPI_MCA_pml"));
}

static void with_a_gpu_ucx_is_only_told_which_networks_to_avoid(void **state)
{
    (void)state;
    has_gpu = true;
    add_port("mlx4_0", "4: ACTIVE", "InfiniBand");
    assert_int_equal(configure(FABRIC_VERBS, true, NULL), 0);
    assert_variable("UCX_TLS", "^tcp");
    assert_int_equal(configure(FABRIC_TCP, false, NULL), 0);
    assert_variable("UCX_TLS", "^ib");
}

static void an_interface_must_exist_and_leaves_verbs_on(void **state)
{
    (void)state;
    add_port("mlx4_0", "4: ACTIVE", "InfiniBand");
    env_put(&env, "OMPI_MCA_btl_tcp_if_exclude=docker0");
    assert_int_equal(configure(FABRIC_VERBS, false, "no-such\033"), -1);
    assert_non_null(strstr(err.text, "'no-such?'"));
    assert_int_equal(configure(FABRIC_VERBS, false, "lo"), 0);
    assert_variable("UCX_NET_DEVICES", "lo,mlx4_0:1");
    assert_variable("OMPI_MCA_btl_tcp_if_include", "lo");
    assert_null(env_get(&env, "OMPI_MCA_btl_tcp_if_exclude"));
}

#define fabric_test(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        fabric_test(an_active_infiniband_port_is_chosen_among_those_wanted),
        fabric_test(roce_takes_version_two_over_ipv4),
        fabric_test(auto_sets_nothing),
        fabric_test(old_names_are_renewed_for_a_recent_intel_mpi),
        fabric_test(the_users_settings_beat_a_preference_but_not_a_demand),
        fabric_test(verbs_need_an_active_port),
        fabric_test(with_a_gpu_ucx_is_only_told_which_networks_to_avoid),
        fabric_test(an_interface_must_exist_and_leaves_verbs_on),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
