#include "libpin/topo/topo.h"

#include <unistd.h>

#include "tests/unit/tree_fixture.h"

static void expect_refusal(const char *description, const char *says)
{
    struct pin_error err;
    assert_null(pin_topo_load(description, &err));
    assert_int_equal(err.code, PIN_INVALID);
    assert_says(err.text, says);
}

static void reads_the_whole_machine_from_inside_a_mask(void **state)
{
    (void)state;
    hwloc_bitmap_t before = set_from(""), one = set_from(""), after = set_from("");
    assert_int_equal(pin_affinity_get(0, before), 0);
    hwloc_bitmap_only(one, (unsigned)hwloc_bitmap_last(before));
    assert_int_equal(pin_affinity_set(0, one), 0);
    struct pin_topo *topo = must(pin_topo_load(NULL, NULL));
    assert_int_equal(pin_affinity_get(0, after), 0);
    assert_int_equal(pin_affinity_set(0, before), 0);

    assert_true(hwloc_bitmap_isequal(after, one));
    assert_true(hwloc_bitmap_isincluded(before, topo->cpus));
    assert_false(topo->pretend || topo->has_devices);
    assert_int_equal(pin_topo_load_devices(topo, NULL), 0);
    assert_true(topo->has_devices);
    hwloc_bitmap_free(before);
    hwloc_bitmap_free(one);
    hwloc_bitmap_free(after);
    pin_topo_free(topo);
}

static void cores_follow_hwloc_and_cpus_the_system(void **state)
{
    (void)state;
    struct pin_topo *topo =
        load_machine("pack:2 [numa(indexes=4,7)] core:2 pu:2(indexes=0,4,2,6,1,5,3,2000)");
    assert_int_equal(topo->ncores, 4);
    assert_set(topo->cores[3].cpus, "3,2000");
    assert_int_equal(topo->cores[3].package, 1);
    assert_int_equal(topo->cores[3].numa, 7);
    assert_int_equal(pin_topo_core_of(topo, 1), 2);
    assert_int_equal(pin_topo_core_of(topo, 2000), 3);
    assert_int_equal(pin_topo_core_of(topo, 7), -1);
    assert_int_equal(pin_topo_core_of(topo, 2001), -1);
    assert_int_equal(pin_topo_core_of(topo, -1), -1);
    pin_topo_free(topo);
}

static void bad_descriptions_are_refused(void **state)
{
    expect_refusal("", "neither a file nor a description");
    expect_refusal("pack:2 cores\x1b:6", "'pack:2 cores?:6' is neither");
    expect_refusal("pack:1000 core:1000 pu:1000", "more than 16384 CPUs");
    expect_refusal("pack:65536 core:65536 l2:65536 pu:65536", "more than 16384 CPUs");
    expect_refusal("pu:16384", "too many objects side by side");
    expect_refusal("pu:-1", "more than 16384 CPUs");
    expect_refusal("pu:2(indexes=0,70000)", "numbers below 65536");
    expect_refusal("missing.xml", "'missing.xml': No such file");
    expect_refusal(*state, "Is a directory");
    expect_refusal("/dev/zero", "larger than 64 MiB");
    char *path = xformat("%s/bad", (char *)*state);
    static const char *const texts[] = {"", "pack:2 pu:1\n", "<topology version=\"2.0\">\n<object",
                                        "<topology version=\"3.0\">\n</topology>\n"};
    for (size_t i = 0; i < PIN_COUNT(texts); i++) {
        tree_write(*state, texts[i], "bad");
        expect_refusal(path, "is not XML that hwloc");
    }
    free(path);
}

/* Saves the topology as an editor on Windows would, but for one lone CR, and loads that. */
static struct pin_topo *reload(struct pin_topo *topo, const char *root)
{
    char *path = xformat("%s/saved.xml", root), *xml;
    int length;
    assert_int_equal(hwloc_topology_export_xmlbuffer(topo->hwloc, &xml, &length, 0), 0);
    FILE *file = must(fopen(path, "we"));
    fputs("\xef\xbb\xbf", file);
    *strchr(strstr(xml, "<!DOCTYPE"), '\n') = '\r';
    for (const char *at = xml; *at; at++)
        fprintf(file, "%s%c", *at == '\n' ? "\r" : "", *at);
    assert_int_equal(fclose(file), 0);
    hwloc_free_xmlbuffer(topo->hwloc, xml);
    pin_topo_free(topo);
    topo = load_machine(path);
    free(path);
    return topo;
}

static void only_much_slower_cores_are_efficiency_cores(void **state)
{
    static const char *const megahertz[] = {"2500", "3800", "4800", "5000"};
    static const unsigned slowness[] = {2, 1, 0, 0};
    struct pin_topo *topo = load_machine("core:4 pu:1");
    for (size_t c = 0; c < topo->ncores; c++) {
        struct hwloc_info_s info = {(char *)"FrequencyMaxMHz", (char *)megahertz[c]};
        assert_int_equal(
            hwloc_cpukinds_register(topo->hwloc, topo->cores[c].cpus, (int)c, 1, &info, 0), 0);
    }
    topo = reload(topo, *state);
    for (size_t c = 0; c < PIN_COUNT(slowness); c++)
        assert_int_equal(topo->cores[c].slowness, slowness[c]);
    pin_topo_free(topo);
}

static void what_a_pretend_machine_disallows_is_outside_it(void **state)
{
    struct pin_topo *topo = load_machine("pu:1");
    hwloc_topology_destroy(topo->hwloc);
    hwloc_topology_init(&topo->hwloc);
    hwloc_topology_set_flags(topo->hwloc, HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED);
    hwloc_topology_set_synthetic(topo->hwloc, "pack:2 [numa] core:2 pu:1");
    hwloc_topology_load(topo->hwloc);
    hwloc_bitmap_t cpus = set_from("1-3"), mems = set_from("1");
    assert_int_equal(hwloc_topology_allow(topo->hwloc, cpus, mems, HWLOC_ALLOW_FLAG_CUSTOM), 0);
    topo = reload(topo, *state);
    assert_set(topo->cpus, "1-3");
    assert_set(topo->offline, "0");
    assert_set(topo->mems, "1");
    assert_int_equal(topo->cores[0].numa, 1);
    hwloc_bitmap_free(cpus);
    hwloc_bitmap_free(mems);
    pin_topo_free(topo);
}

int main(void)
{
    setenv("HWLOC_PLUGINS_PATH", "", 1);
    const struct CMUnitTest tests[] = {
        tree_test(reads_the_whole_machine_from_inside_a_mask),
        tree_test(cores_follow_hwloc_and_cpus_the_system),
        tree_test(bad_descriptions_are_refused),
        tree_test(only_much_slower_cores_are_efficiency_cores),
        tree_test(what_a_pretend_machine_disallows_is_outside_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
