/* From a host's drivers and a job's environment, through placement, to a rank's variables. */
#include "launcher/agent/devices/devices.h"

#include "tests/unit/tree_fixture.h"

enum { NVIDIA = 0x10de, AMD = 0x1002, INTEL = 0x8086 };

static void write_pci(FILE *xml, unsigned bus, unsigned class, unsigned vendor, unsigned device)
{
    fprintf(xml,
            "<object type=\"PCIDev\" pci_busid=\"0000:%02x:00.0\" "
            "pci_type=\"%04x [%04x:%04x] [0000:0000] 00\" pci_link_speed=\"0\">\n",
            bus, class, vendor, device);
}

/* Package p has CPU p, card mlx5_p and two GPUs. Those of package 1 come first on the bus. */
static void write_package(FILE *xml, unsigned p, unsigned vendor)
{
    char *sets = xformat("os_index=\"%u\" cpuset=\"%u\" complete_cpuset=\"%u\" nodeset=\"%u\" "
                         "complete_nodeset=\"%u\"",
                         p, p + 1, p + 1, p + 1, p + 1);
    fprintf(xml,
            "<object type=\"Package\" %s>\n<object type=\"NUMANode\" %s/>\n"
            "<object type=\"PU\" %s/>\n",
            sets, sets, sets);
    unsigned bus = p ? 0x10 : 0xc0;
    for (unsigned g = 0; g < 2; g++) {
        write_pci(xml, bus + g, 0x0302, vendor, vendor == INTEL ? 0x0bd6 : 0x7408);
        fputs("</object>\n", xml);
    }
    write_pci(xml, bus + 2, 0x0300, AMD, 0x515e); /* a console */
    fputs("</object>\n", xml);
    write_pci(xml, bus + 3, 0x0207, 0x15b3, 0x101b);
    fprintf(xml,
            "<object type=\"OSDev\" name=\"mlx5_%u\" osdev_type=\"3\">\n"
            "<info name=\"Port1State\" value=\"4\"/>\n<info name=\"Port1LID\" value=\"0x5\"/>\n"
            "</object>\n</object>\n</object>\n",
            p);
    free(sets);
}

/* hwloc takes the file for this machine, so the topology is not a pretend one. */
static struct pin_topo *load_host(const char *root, unsigned vendor)
{
    char *path = xformat("%s/host.xml", root);
    FILE *xml = must(fopen(path, "we"));
    fputs("<topology version=\"2.0\">\n<object type=\"Machine\" os_index=\"0\" cpuset=\"3\" "
          "complete_cpuset=\"3\" allowed_cpuset=\"3\" nodeset=\"3\" complete_nodeset=\"3\" "
          "allowed_nodeset=\"3\">\n",
          xml);
    write_package(xml, 0, vendor);
    write_package(xml, 1, vendor);
    fputs("</object>\n</topology>\n", xml);
    assert_int_equal(fclose(xml), 0);
    setenv("HWLOC_PLUGINS_PATH", "", 1);
    setenv("HWLOC_XMLFILE", path, 1);
    free(path);
    struct pin_topo *topo = must(pin_topo_load(NULL, NULL));
    assert_int_equal(topo->ncores, 2);
    return topo;
}

static struct strings env_from(const char *settings)
{
    struct strings env = {0};
    char *copy = xstrdup(settings), *rest = copy;
    for (const char *setting; (setting = strsep(&rest, " ")) && *setting;)
        env_put(&env, setting);
    free(copy);
    return env;
}

static void print_ranks(FILE *out, const struct pin_placement *placement, const char *inherited)
{
    for (size_t r = 0; r < placement->nranks; r++) {
        struct strings env = env_from(inherited);
        devices_export_gpus(&env, placement, r);
        devices_export_cards(&env, &placement->domains[r]);
        fprintf(out, "%s%s:", r ? " | " : "", pin_set_text(placement->domains[r].cpus).text);
        for (size_t i = 0; i < env.count; i++)
            fprintf(out, " %s", env.items[i]);
        strings_clear(&env);
    }
}

/* `expected` is each rank's CPUs and whole environment, or else the error. */
static void expect(const char *root, unsigned vendor, size_t nranks, size_t gpus,
                   const char *inherited, const char *expected)
{
    struct pin_topo *topo = load_host(root, vendor);
    struct pin_request request = request_from("{'groups':[{}]}");
    request.groups[0] = (struct pin_group){.nranks = nranks, .gpus = gpus};
    struct strings env = env_from(inherited);
    devices_describe_under(root, &request, &env);
    if (pin_request_needs_devices(&request))
        assert_int_equal(pin_topo_load_devices(topo, NULL), 0);
    struct pin_placement placement;
    struct pin_error err = {0};
    char text[1024] = "";
    FILE *out = must(fmemopen(text, sizeof text, "w"));
    if (pin_place(topo, NULL, &request, &placement, &err) == 0)
        print_ranks(out, &placement, inherited);
    fclose(out);
    if (err.code)
        assert_says(err.text, expected);
    else
        assert_string_equal(text, expected);
    pin_placement_clear(&placement);
    strings_clear(&env);
    pin_request_clear(&request);
    pin_topo_free(topo);
}

static const unsigned buses[] = {0x10, 0x11, 0xc0, 0xc1};

/* The minors run against the bus. `openable` has a bit for each GPU in PCI order. */
static void install_nvidia(const char *root, unsigned openable)
{
    tree_write(root, "", "dev/nvidiactl");
    for (unsigned g = 0; g < 4; g++) {
        char *text =
            xformat("Model: \t\t Tesla\nGPU UUID: \t GPU-%x8932f93-d72c\nDevice Minor: \t %u\n"
                    "GPU Excluded:\t No\n",
                    10 + g, 3 - g);
        tree_write(root, text, "proc/driver/nvidia/gpus/0000:%02x:00.0/information", buses[g]);
        if (openable & 1U << g)
            tree_write(root, "", "dev/nvidia%u", 3 - g);
        free(text);
    }
}

#define ORDER "CUDA_DEVICE_ORDER=PCI_BUS_ID"
#define CUDA "CUDA_VISIBLE_DEVICES="
#define ROCR "ROCR_VISIBLE_DEVICES="

static void nvidia_counts_in_pci_order(void **state)
{
    install_nvidia(*state, 0xf);
    expect(*state, NVIDIA, 2, 2, "", "0: " ORDER " " CUDA "2,3 | 1: " ORDER " " CUDA "0,1");
    expect(*state, NVIDIA, 1, 0, CUDA "1", "0: " CUDA "1");
    expect(*state, NVIDIA, 1, 5, "", "need 5 GPUs and this node has 4;");
}

static void an_inherited_list_is_never_left(void **state)
{
    install_nvidia(*state, 0xf);
    expect(*state, NVIDIA, 1, 1, CUDA "1", "1: " CUDA "1 " ORDER);
    expect(*state, NVIDIA, 2, 1, CUDA "GPU-a89,3", "0: " CUDA "3 " ORDER " | 1: " CUDA "0 " ORDER);
    expect(*state, NVIDIA, 1, 2, CUDA "0,-1,1", "has 1 within the inherited list");
    expect(*state, NVIDIA, 1, 1, CUDA "", "has 0 within");
    expect(*state, NVIDIA, 1, 1, CUDA "NoDevFiles", "has 0 within");
    expect(*state, NVIDIA, 1, 1, CUDA "MIG-a8932f93", "has 0 within");
}

static void a_cgroup_renumbers_the_gpus_that_it_leaves(void **state)
{
    install_nvidia(*state, 0);
    expect(*state, NVIDIA, 1, 1, "", "has 0 within");
    install_nvidia(*state, 0xa);
    expect(*state, NVIDIA, 2, 1, CUDA "0,1", "0: " CUDA "1 " ORDER " | 1: " CUDA "0 " ORDER);
}

/* KFD lists the CPU, and then the GPUs against the order of the bus. */
static void install_amd(const char *root)
{
    static const char nodes[] = "sys/class/kfd/kfd/topology/nodes";
    tree_write(root, "cpu_cores_count 2\nsimd_count 0\n", "%s/0/properties", nodes);
    for (unsigned g = 0; g < 4; g++) {
        char *text = xformat("cpu_cores_count 0\nsimd_count 440\nlocation_id %u\ndomain 0\n"
                             "drm_render_minor %u\nunique_id %u\n",
                             buses[3 - g] << 8, 128 + g, 0xbee0 + g);
        tree_write(root, text, "%s/%u/properties", nodes, g + 1);
        tree_write(root, "", "dev/dri/renderD%u", 128 + g);
        free(text);
    }
}

static void amd_counts_in_the_drivers_order(void **state)
{
    install_amd(*state);
    expect(*state, AMD, 2, 2, "", "0: " ROCR "0,1 | 1: " ROCR "2,3");
    expect(*state, AMD, 1, 1, ROCR "GPU-000000000000bee3", "1: " ROCR "3");
    expect(*state, AMD, 1, 1, "HIP_VISIBLE_DEVICES=2", "1: " ROCR "2");
    expect(*state, AMD, 1, 1, ROCR "3,1 HIP_VISIBLE_DEVICES=0", "1: " ROCR "3");
    expect(*state, AMD, 1, 2, ROCR "2,3 " CUDA "2,3", "1: " ROCR "2,3");
}

static void intel_keeps_the_tiles_of_a_mask(void **state)
{
    expect(*state, INTEL, 1, 2, "", "0: ZE_FLAT_DEVICE_HIERARCHY=COMPOSITE ZE_AFFINITY_MASK=2,3");
    expect(*state, INTEL, 2, 1, "ZE_AFFINITY_MASK=0.1,3.0,3.1",
           "0: ZE_AFFINITY_MASK=3.0,3.1 | 1: ZE_AFFINITY_MASK=0.1");
}

#define FLAT "ZE_FLAT_DEVICE_HIERARCHY=FLAT"

static void intel_counts_tiles_where_its_runtime_does(void **state)
{
    expect(*state, INTEL, 2, 1, FLAT,
           "0: " FLAT " ZE_AFFINITY_MASK=4 | 1: " FLAT " ZE_AFFINITY_MASK=0");
    expect(*state, INTEL, 1, 8, FLAT, "0: " FLAT " ZE_AFFINITY_MASK=0,1,2,3,4,5,6,7");
    expect(*state, INTEL, 1, 9, FLAT, "need 9 GPUs and this node has 8");
    expect(*state, INTEL, 2, 1, "ZE_AFFINITY_MASK=3,7",
           "0: ZE_AFFINITY_MASK=7 | 1: ZE_AFFINITY_MASK=3");
    expect(*state, INTEL, 1, 5, "ZE_FLAT_DEVICE_HIERARCHY=COMPOSITE",
           "need 5 GPUs and this node has 4");
}

static void set_port(const char *root, unsigned card, const char *file, const char *text)
{
    tree_write(root, text, "sys/class/infiniband/mlx5_%u/ports/1/%s", card, file);
}

static void install_card(const char *root, unsigned card)
{
    set_port(root, card, "state", "4: ACTIVE\n");
    set_port(root, card, "link_layer", "InfiniBand\n");
    set_port(root, card, "sm_lid", "0x1\n");
}

#define CARD(n) " UCX_NET_DEVICES=mlx5_" #n ":1 OMPI_MCA_btl_openib_if_include=mlx5_" #n ":1"

static void ranks_use_the_nearest_card_unless_one_was_chosen(void **state)
{
    install_card(*state, 0);
    install_card(*state, 1);
    expect(*state, AMD, 2, 0, "", "0:" CARD(0) " | 1:" CARD(1));
    expect(*state, AMD, 1, 0, "UCX_TLS=sm,rc_x", "0: UCX_TLS=sm,rc_x" CARD(0));
    expect(*state, AMD, 1, 0, "UCX_TLS=^tcp", "0: UCX_TLS=^tcp" CARD(0));
    expect(*state, AMD, 1, 0, "UCX_TLS=^tcp,ib", "0: UCX_TLS=^tcp,ib");
    expect(*state, AMD, 1, 0, "UCX_TLS=cuda,tcp", "0: UCX_TLS=cuda,tcp");
    expect(*state, AMD, 1, 0, "UCX_NET_DEVICES=mlx5_1:1", "0: UCX_NET_DEVICES=mlx5_1:1");
}

static bool needs_devices(const char *root)
{
    struct pin_request request = {0};
    devices_describe_under(root, &request, &(struct strings){0});
    bool needs = pin_request_needs_devices(&request);
    pin_request_clear(&request);
    return needs;
}

static void only_a_real_choice_of_cards_loads_the_devices(void **state)
{
    static const char *const faults[][2] = {
        {"state", "1: DOWN\n"}, {"link_layer", "Ethernet\n"}, {"sm_lid", "0x2\n"}};
    assert_false(needs_devices(*state));
    install_card(*state, 0);
    assert_false(needs_devices(*state));
    for (size_t i = 0; i < PIN_COUNT(faults); i++) {
        install_card(*state, 1);
        assert_true(needs_devices(*state));
        set_port(*state, 1, faults[i][0], faults[i][1]);
        assert_false(needs_devices(*state));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        tree_test(nvidia_counts_in_pci_order),
        tree_test(an_inherited_list_is_never_left),
        tree_test(a_cgroup_renumbers_the_gpus_that_it_leaves),
        tree_test(amd_counts_in_the_drivers_order),
        tree_test(intel_keeps_the_tiles_of_a_mask),
        tree_test(intel_counts_tiles_where_its_runtime_does),
        tree_test(ranks_use_the_nearest_card_unless_one_was_chosen),
        tree_test(only_a_real_choice_of_cards_loads_the_devices),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
