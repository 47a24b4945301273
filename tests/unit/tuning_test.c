/* Made-up installations and their files, and the start-up variables that follow. */
#include "launcher/agent/setup/tuning.h"

#include "launcher/agent/devices/inventory.h"
#include "launcher/mpi/mca_files.h"
#include "tests/unit/tree_fixture.h"

static void each_device_counts_for_its_own_kind_of_hardware(void **state)
{
    static const struct {
        const char *path;
        unsigned kinds;
    } devices[] = {{"sys/class/infiniband/mlx5_0", HARDWARE_NETWORK},
                   {"sys/class/infiniband/hfi1_0", HARDWARE_NETWORK | HARDWARE_PSM},
                   {"sys/class/infiniband/qib0", HARDWARE_NETWORK | HARDWARE_PSM},
                   {"sys/class/cxi/cxi0", HARDWARE_NETWORK},
                   {"dev/xpmem", HARDWARE_COPY},
                   {"dev/knem", HARDWARE_COPY},
                   {"dev/nvidiactl", HARDWARE_GPU},
                   {"dev/kfd", HARDWARE_GPU},
                   {"dev/dri/renderD128", HARDWARE_GPU},
                   {"dev/dxg", HARDWARE_GPU},
                   {"proc/driver/nvidia/version", HARDWARE_GPU},
                   {"usr/bin/nvidia-modprobe", HARDWARE_GPU}};
    for (size_t i = 0; i < PIN_COUNT(devices); i++) {
        char *root = xformat("%s/%zu", (char *)*state, i);
        tree_write(*state, "", "%zu/dev/dri/card0", i);
        tree_write(*state, "", "%zu/sys/class/infiniband/.hidden", i);
        assert_int_equal(inventory_absent(root), HARDWARE_ALL);
        tree_write(root, "", "%s", devices[i].path);
        assert_int_equal(inventory_absent(root), HARDWARE_ALL & ~devices[i].kinds);
        assert_int_equal(inventory_has_gpu(root), devices[i].kinds == HARDWARE_GPU);
        free(root);
    }
}

static void assert_list(struct strings *list, const char *expected)
{
    char text[512] = "";
    for (size_t i = 0; i < list->count; i++)
        snprintf(strchr(text, '\0'), sizeof text - strlen(text), i ? " %s" : "%s", list->items[i]);
    assert_string_equal(text, expected);
    strings_clear(list);
}

static void a_parameter_file_reads_the_same_however_it_was_saved(void **state)
{
    tree_write(*state,
               "\xef\xbb\xbf"
               "btl\t=  self, tcp \r\n\r\n# pml = cm\r\n// pml = cm\r\n/* one\r\npml = cm */\r\n"
               "nonsense\n--mca a 'b c' -x D=e -x KEPT -x UNSET\nempty =",
               "file");
    char *path = xformat("%s/file", (char *)*state);
    struct strings env = {0}, settings = {0};
    env_put(&env, "KEPT=1");
    assert_int_equal(mca_file_read(path, &env, &settings, NULL), 0);
    assert_list(&settings, "OMPI_MCA_btl=self, tcp OMPI_MCA_a=b c D=e KEPT=1 OMPI_MCA_empty=");
    strings_clear(&env);
    free(path);
}

/* `root` is the prefix of the launcher on PATH, and also the home folder. */
static void expect(const char *root, const char *library, const char *program, const char *variable,
                   const char *expected)
{
    struct strings env = {0}, applied = {0};
    env_set(&env, "PATH", "%s/bin", root);
    env_set(&env, "HOME", "%s", root);
    env_set(&env, "LD_LIBRARY_PATH", "%s/lib", root);
    if (variable)
        env_put(&env, variable);
    struct config_files config = config_files_read(&env, NULL, "/");
    config.mpi.library = library ? xstrdup(library) : NULL;
    tuning_apply(&(struct tuning_case){&config, program, HARDWARE_ALL, true}, &env, &applied);
    assert_list(&applied, expected);
    config_files_clear(&config);
    strings_clear(&env);
}

static void install(const char *root, const char *telling_program)
{
    tree_write(root, "", "bin/%s", telling_program);
    tree_write(root, "", "bin/mpiexec");
    tree_write(root, "", "lib/libfabric.so.1");
    char *launcher = xformat("%s/bin/mpiexec", root);
    assert_int_equal(chmod(launcher, 0700), 0);
    free(launcher);
}

#define SITE "etc/openmpi-mca-params.conf"
#define ROUTES "OMPI_MCA_reachable=weighted"
#define OPEN_MPI "OMPI_MCA_mtl=^ofi,psm,psm2 OMPI_MCA_btl=^ofi,openib " ROUTES
#define UCX "UCX_MEM_EVENTS=no"

static void only_a_program_that_loads_mpi_itself_is_tuned(void **state)
{
    install(*state, "ompi_info");
    tree_write(*state, "", SITE);
    expect(*state, "libmpi.so.40.30.4", "/a", NULL, OPEN_MPI " " UCX);
    expect(*state, "libmpi.so.12.0.0", "/a", NULL, UCX);
    expect(*state, NULL, "/bin/python3", NULL, OPEN_MPI);
    expect(*state, NULL, "/bin/sh", NULL, "");
}

static void an_open_mpi_whose_site_file_is_not_found_is_left_alone(void **state)
{
    install(*state, "ompi_info");
    expect(*state, "libmpi.so.40", "/a", NULL, "");
    tree_write(*state, "", SITE);
    expect(*state, "libmpi.so.40", "/a", "OMPI_MCA_mca_base_envar_file_prefix=elsewhere", "");
}

static void exclusions_in_a_file_are_extended_and_choices_are_kept(void **state)
{
    static const char *const choices[] = {"btl = self,tcp", "btl = ^vader", "pml = ^ob1",
                                          "pml = cm",       "osc = ucx",    "btl_ofi_mode = 2"};
    install(*state, "ompi_info");
    tree_write(*state, "mtl = ^ofi,portals4\nbtl = ^uct,openib,ofi\npml = ^ucx\n", SITE);
    expect(*state, NULL, "a.py", NULL, "OMPI_MCA_mtl=^ofi,portals4,psm,psm2 " ROUTES);
    expect(*state, NULL, "a.py", "OMPI_MCA_btl_tcp_if_include=lo", "");
    for (size_t i = 0; i < PIN_COUNT(choices); i++) {
        tree_write(*state, choices[i], ".openmpi/mca-params.conf");
        expect(*state, NULL, "a.py", NULL, "");
    }
    tree_write(*state, "", ".openmpi/mca-params.conf");
    tree_write(*state, "mtl = ^ofi\n", "etc/openmpi-mca-params-override.conf");
    expect(*state, NULL, "a.py", NULL, "");
}

static void the_files_of_ucx_and_libfabric_count_like_their_variables(void **state)
{
    install(*state, "hydra_bstrap_proxy");
    tree_write(*state, "[A64FX]\nCPU vendor=Fujitsu\nUCX_RCACHE_OVERHEAD=1ns\n",
               "etc/ucx/ucx.conf");
    expect(*state, "libmpi.so.12", "/a", NULL, UCX " I_MPI_OFI_PROVIDER=tcp");
    expect(*state, "libmpi.so.12", "/a", "UCX_TLS=self", "I_MPI_OFI_PROVIDER=tcp");
    expect(*state, "libmpi.so.12", "/a", "FI_PROVIDER=verbs", UCX);
    tree_write(*state, "FI_PROVIDER=psm3\n", "etc/libfabric.conf");
    expect(*state, "libmpi.so.12", "/a", NULL, UCX);
    tree_write(*state, "UCX_RCACHE_ENABLE : y ; a comment\r\n", "etc/ucx/ucx.conf");
    expect(*state, "libmpi.so.12", "/a", NULL, "");
}

static void a_libfabric_whose_psm3_can_use_sockets_stays_selectable(void **state)
{
    static const char without_ofi[] = "OMPI_MCA_mtl=^psm,psm2 OMPI_MCA_btl=^openib " ROUTES;
    install(*state, "ompi_info");
    tree_write(*state, "", SITE);
    expect(*state, NULL, "a.py", "FI_PROVIDER_PATH=/elsewhere", without_ofi);
    tree_write(*state, "PSM3_HAL", "lib/libfabric.so.1");
    expect(*state, NULL, "a.py", NULL, without_ofi);
    tree_write(*state, "", "lib/libfabric.so.1");
    tree_write(*state, "", "lib/libfabric/libpsm3-fi.so");
    expect(*state, NULL, "a.py", NULL, without_ofi);
}

static void intel_mpi_is_told_of_tcp_only_if_it_has_no_other_provider_to_find(void **state)
{
    install(*state, "hydra_bstrap_proxy");
    tree_write(*state, "", "lib/prov/libtcp-fi.so");
    expect(*state, "libmpi.so.12", "/a", "PSM3_HAL=sockets", UCX);
    expect(*state, "libmpi.so.12", "/a", "LD_PRELOAD=libother.so", UCX);
    expect(*state, "libmpi.so.12", "/a", "FI_PROVIDER_PATH=/elsewhere", UCX);
    char *path = xformat("FI_PROVIDER_PATH=%s/lib/prov:/nowhere/libfabric", (char *)*state);
    expect(*state, "libmpi.so.12", "/a", path, UCX " I_MPI_OFI_PROVIDER=tcp");
    free(path);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        tree_test(each_device_counts_for_its_own_kind_of_hardware),
        tree_test(a_parameter_file_reads_the_same_however_it_was_saved),
        tree_test(a_libfabric_whose_psm3_can_use_sockets_stays_selectable),
        tree_test(intel_mpi_is_told_of_tcp_only_if_it_has_no_other_provider_to_find),
        tree_test(only_a_program_that_loads_mpi_itself_is_tuned),
        tree_test(an_open_mpi_whose_site_file_is_not_found_is_left_alone),
        tree_test(exclusions_in_a_file_are_extended_and_choices_are_kept),
        tree_test(the_files_of_ucx_and_libfabric_count_like_their_variables),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
