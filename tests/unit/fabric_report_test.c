/* The fabric check's report on what soft-RoCE cannot show: unlike cards, and every status. */
#include <infiniband/verbs.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "launcher/fabric/report.h"

static struct host_record hosts[3];
static struct link_record tested;
static char text[4096];

static int set_up(void **state)
{
    (void)state;
    for (size_t i = 0; i < PIN_COUNT(hosts); i++) {
        hosts[i] = (struct host_record){
            .port = {"mlx4_0:1", "mlx4_0", 1, "ACTIVE", "InfiniBand", "40 Gb/sec", "2.9", "MT_1"},
            .locked_memory = UINT64_MAX,
            .port_mtu = 2048};
        snprintf(hosts[i].name, sizeof hosts[i].name, "n%zu", i + 1);
    }
    tested = (struct link_record){{&hosts[0], &hosts[1]},
                                  {{.smallest_trip = 3000, .largest_trip = 4194304}}};
    return 0;
}

static size_t count_faults(void)
{
    FILE *out = fmemopen(text, sizeof text, "w");
    assert_non_null(out);
    size_t nfaults = fabric_report(out, hosts, PIN_COUNT(hosts), &tested, 1);
    fclose(out);
    return nfaults;
}

static void assert_says(const char *words)
{
    if (!strstr(text, words))
        fail_msg("no '%s' in:\n%s", words, text);
}

static void speeds_are_for_one_way(void **state)
{
    (void)state;
    assert_int_equal(count_faults(), 0);
    assert_says("n1       n2   good up to 4 MiB  1.5 us   2000.0 MB/s\n");
    assert_null(strstr(text, "Note"));
}

static void unlike_cards_are_noted_and_unlike_ports_are_faults(void **state)
{
    (void)state;
    strcpy(hosts[1].port.firmware, "2.7");
    hosts[2].locked_memory = 64 << 20;
    assert_int_equal(count_faults(), 0);
    assert_says("Note: the firmware differs: 2.9 on n1, n3; 2.7 on n2.\n");
    assert_says("Note: n3: MPI jobs may need more locked memory (ulimit -l) than 64 MiB");

    strcpy(hosts[2].port.link_layer, "Ethernet");
    hosts[0].port_mtu = 4096;
    assert_int_equal(count_faults(), 2);
    assert_says("Fault: the link layer differs: InfiniBand on n1, n2; Ethernet on n3.\n");
    assert_says("Fault: the MTU differs: 4096 on n1; 2048 on n2, n3.\n");
}

static void a_local_length_error_is_blamed_before_its_consequence(void **state)
{
    (void)state;
    tested.outcomes[CALLER] =
        (struct outcome){END_COMPLETION, IBV_WC_REM_INV_REQ_ERR, .size = 16384, .sending = true};
    tested.outcomes[ECHO] =
        (struct outcome){END_COMPLETION, IBV_WC_LOC_LEN_ERR, 0x69, .size = 16384};
    assert_int_equal(count_faults(), 1);
    assert_says("Fault: messages from n1 to n2 fail at 16 KiB; smaller ones pass.\n"
                "  n2, receiving: local length error (status 1, vendor code 0x69)");
    assert_says("change of cards");
}

static void a_failed_receive_has_the_size_that_the_caller_sent(void **state)
{
    (void)state;
    tested.outcomes[CALLER] =
        (struct outcome){END_COMPLETION, IBV_WC_REM_INV_REQ_ERR, .size = 2048, .sending = true};
    tested.outcomes[ECHO] = (struct outcome){END_COMPLETION, IBV_WC_REM_INV_REQ_ERR, .size = 1024};
    assert_int_equal(count_faults(), 1);
    assert_says("fails at 2 KiB");
    assert_says("from n1 to n2 fail at 2 KiB");
}

static void of_two_stalls_the_earlier_is_blamed(void **state)
{
    (void)state;
    tested.outcomes[CALLER] = tested.outcomes[ECHO] = (struct outcome){END_STALLED, .size = 512};
    assert_int_equal(count_faults(), 1);
    assert_says("from n1 to n2 fail at 512 bytes");
    tested.outcomes[ECHO].size = 1024;
    assert_int_equal(count_faults(), 1);
    assert_says("from n2 to n1 fail at 512 bytes");
}

static void every_status_has_words(void **state)
{
    (void)state;
    for (uint32_t status = 1; status <= IBV_WC_TM_RNDV_INCOMPLETE + 1; status++) {
        tested.outcomes[CALLER] = (struct outcome){END_COMPLETION, status, .size = 1};
        assert_int_equal(count_faults(), 1);
        assert_says("from n2 to n1 fail at 1 byte.\n");
        assert_says("  Look at ");
        assert_int_equal(strstr(text, "unknown") != NULL, status > IBV_WC_TM_RNDV_INCOMPLETE);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(speeds_are_for_one_way, set_up),
        cmocka_unit_test_setup(unlike_cards_are_noted_and_unlike_ports_are_faults, set_up),
        cmocka_unit_test_setup(a_local_length_error_is_blamed_before_its_consequence, set_up),
        cmocka_unit_test_setup(a_failed_receive_has_the_size_that_the_caller_sent, set_up),
        cmocka_unit_test_setup(of_two_stalls_the_earlier_is_blamed, set_up),
        cmocka_unit_test_setup(every_status_has_words, set_up),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
