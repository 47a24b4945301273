/* Whichever allocation fails, a client's view of the GPUs is right, or it says that memory ran out.
 * A script stands in for `pind --gpu-use`. */
#include "libpin/client/ask.h"
#include "libpin/client/gpu_env.h"
#include "libpin/client/gpu_status.h"
#include "tests/unit/famine_fixture.h"
#include "tests/unit/tree_fixture.h"

static char right[4096];

static void install_pind(const char *root, const char *script)
{
    char *path = xformat("%s/pind", root);
    tree_write(root, script, "pind");
    assert_int_equal(chmod(path, 0700), 0);
    setenv("PATH", root, 1);
    free(path);
}

static const char one_holder[] =
    "#!/bin/sh\necho '{\"gpus\":[{\"address\":\"0000:01:00.0\",\"busy_percent\":7,"
    "\"holders\":[{\"pid\":1,\"command\":\"python\",\"user\":\"ana\"}]}]}'\n";

static json_object *idle_status(void)
{
    static const char text[] = "{\"gpus\":[{\"address\":\"0000:01:00.0\",\"state\":\"free\"}]}";
    return must(pin_json_parse(text, strlen(text), NULL));
}

static void add_use(const void *unused)
{
    (void)unused;
    json_object *status = idle_status();
    struct pin_error err;
    famine_begin();
    int result = pin_status_add_gpu_use(status, 20000, &err);
    famine_end();
    if (result < 0)
        assert_blames_memory(&err);
    else
        assert_as_rehearsed(right, sizeof right, pin_json_line(status));
    json_object_put(status);
}

static void the_status_of_gpus(void **state)
{
    install_pind(*state, one_holder);
    tell_count(fail_each_allocation(add_use, NULL, 0));
    assert_non_null(strstr(right, "\"state\":\"foreign\""));
}

static json_object *report;

static int keep_report(struct pin_ask *ask, const char *verb, struct pin_error *err)
{
    (void)verb;
    report = pin_gpu_check_field(&ask->gpus).value;
    return report ? 0 : pin_fail_memory(err);
}

static void check(const void *unused)
{
    (void)unused;
    struct pin_ask ask;
    struct pin_error err;
    pin_ask_init(&ask);
    ask.request =
        &(struct pin_request){.groups = &(struct pin_group){.nranks = 1, .gpus = 1}, .ngroups = 1};
    report = NULL;
    famine_begin();
    int result = pin_gpu_check_call(&ask, keep_report, "claim", &err);
    famine_end();
    if (result < 0)
        assert_blames_memory(&err);
    else
        assert_as_rehearsed(right, sizeof right, pin_json_line(report));
    json_object_put(report);
    pin_ask_release(&ask);
}

static void the_report_of_held_gpus(void **state)
{
    install_pind(*state, one_holder);
    tell_count(fail_each_allocation(check, NULL, 0));
    assert_non_null(strstr(right, "python (pid 1, ana)"));
}

static void describe(const void *root)
{
    static char setting[] = "CUDA_VISIBLE_DEVICES=GPU-ab";
    struct pin_request request = {0};
    struct pin_error err;
    famine_begin();
    int result = pin_gpus_describe(root, &request, (char *[]){setting, NULL}, &err);
    famine_end();
    if (result < 0)
        assert_blames_memory(&err);
    else
        assert_as_rehearsed(right, sizeof right,
                            pin_set_text(request.allowed_gpus[PIN_VENDOR_NVIDIA]).text);
    pin_request_clear(&request);
}

static void the_visible_gpus(void **state)
{
    tree_write(*state, "GPU UUID: GPU-12\n", "proc/driver/nvidia/gpus/0000:01:00.0/information");
    tree_write(*state, "GPU UUID: GPU-ab\n", "proc/driver/nvidia/gpus/0000:02:00.0/information");
    tell_count(fail_each_allocation(describe, *state, 0));
    assert_string_equal(right, "1");
}

static void a_driver_that_hangs_is_given_up_on(void **state)
{
    install_pind(*state, "#!/bin/sh\nexec /bin/sleep 300\n");
    json_object *status = idle_status();
    assert_int_equal(pin_status_add_gpu_use(status, 50, NULL), 0);
    assert_non_null(strstr(pin_get_text(status, "gpus_note", NULL), "has not answered in 0.05 s"));
    json_object_put(status);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        tree_test(the_status_of_gpus),
        tree_test(the_report_of_held_gpus),
        tree_test(the_visible_gpus),
        tree_test(a_driver_that_hangs_is_given_up_on),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
