/* Labels and output files, for chunks that end anywhere and for more files than are kept open. */
#include <fcntl.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <cmocka.h>

#include "launcher/head/redirect.h"

enum { RANKS = 200 };

struct bench {
    struct job job;
    struct plan plan;
    struct redirect *redirect;
    struct evbuffer *out;
};

static int set_up(void **state)
{
    struct bench *bench = *state = xcalloc(1, sizeof *bench);
    struct job *job = &bench->job;
    strings_add(&job->hosts, "a");
    job->entries = (struct host_list){.entries = xcalloc(1, sizeof(struct host_entry)), .count = 1};
    job->segments = xcalloc(job->nsegments = 1, sizeof *job->segments);
    job->segments->group.nranks = RANKS;
    bench->out = evbuffer_new();
    return plan_make(&bench->plan, job, &(struct host_facts){0}, NULL);
}

static int tear_down(void **state)
{
    struct bench *bench = *state;
    redirect_destroy(bench->redirect);
    evbuffer_free(bench->out);
    plan_clear(&bench->plan);
    job_clear(&bench->job);
    free(bench);
    return 0;
}

static int feed(struct bench *bench, int rank, int stream, const char *text)
{
    bench->redirect = bench->redirect ?: redirect_create(&bench->job, &bench->plan);
    return redirect_apply(bench->redirect, rank, stream, text, strlen(text), bench->out, NULL);
}

static void assert_shown(struct bench *bench, const char *expected)
{
    evbuffer_add(bench->out, "", 1);
    assert_string_equal(evbuffer_pullup(bench->out, -1), expected);
}

static void without_rules_bytes_pass_unchanged(void **state)
{
    feed(*state, 0, 1, "a\r\n\xff");
    assert_shown(*state, "a\r\n\xff");
}

static void each_line_gets_one_label(void **state)
{
    struct bench *bench = *state;
    bench->job.output.label = xstrdup("%h.%r.%R %s%% ");
    feed(bench, 7, 1, "one\n\ntw");
    feed(bench, 7, 1, "o\n");
    feed(bench, 12, 2, "three");
    assert_shown(bench, "a.7.007 stdout% one\na.7.007 stdout% \na.7.007 stdout% two\n"
                        "a.12.012 stderr% three");
}

static void every_rank_can_have_a_file(void **state)
{
    struct bench *bench = *state;
    char folder[] = "/tmp/pin-decor.XXXXXX", text[32];
    assert_non_null(mkdtemp(folder));
    bench->job.output.files[0] = xformat("%s/%%r", folder);
    bench->job.output.files[1] = xformat("%s/%%r", folder);
    for (int stream = 1; stream <= 2; stream++) {
        for (int rank = 0; rank < RANKS; rank++)
            assert_int_equal(feed(bench, rank, stream, stream == 1 ? "out\n" : "err\n"), 0);
    }
    for (int rank = 0; rank < RANKS; rank++) {
        char *path = xformat("%s/%d", folder, rank);
        pin_read_text(AT_FDCWD, path, text, sizeof text);
        assert_string_equal(text, "out\nerr\n");
        unlink(path);
        free(path);
    }
    assert_int_equal(rmdir(folder), 0);
    assert_shown(bench, "");
}

static void a_file_that_cannot_be_made_is_an_error(void **state)
{
    struct bench *bench = *state;
    struct pin_error err;
    bench->job.output.files[0] = xstrdup("/dev/null/%r");
    assert_int_equal(feed(bench, 0, 2, "shown"), 0);
    assert_int_equal(redirect_create_files(bench->redirect, &err), -1);
    assert_string_equal(err.text, "cannot write to /dev/null/0: Not a directory");
    assert_int_equal(feed(bench, 0, 1, "lost"), -1);
    assert_shown(bench, "shown");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(without_rules_bytes_pass_unchanged, set_up, tear_down),
        cmocka_unit_test_setup_teardown(each_line_gets_one_label, set_up, tear_down),
        cmocka_unit_test_setup_teardown(every_rank_can_have_a_file, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_file_that_cannot_be_made_is_an_error, set_up, tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
