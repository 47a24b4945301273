/* What the parser puts into the job beyond hosts and cores, which the end-to-end tests cover. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "launcher/cli/cli.h"
#include "launcher/cli/options.h"
#include "launcher/job/plan.h"

static struct job job;
static struct pin_error err;

/* Both arguments are words parted by spaces. */
static int try_parse(const char *environment, const char *line)
{
    struct strings env = split_words(environment), argv = split_words(line);
    job_clear(&job);
    int result = cli_parse(&job, (int)argv.count, argv.items, env.items ?: (char *[]){NULL}, &err);
    strings_clear(&env);
    strings_clear(&argv);
    return result;
}

static void parse(const char *environment, const char *line)
{
    if (try_parse(environment, line) != 0)
        fail_msg("%s: %s", line, err.text);
}

static void assert_words(const struct strings *words, const char *expected)
{
    char text[256] = "";
    for (size_t i = 0; i < words->count; i++)
        snprintf(text + strlen(text), sizeof text - strlen(text), "%s%s", i ? " " : "",
                 words->items[i]);
    assert_string_equal(text, expected);
}

static int clear_job(void **state)
{
    (void)state;
    job_clear(&job);
    return 0;
}

static void limits_have_defaults_and_units(void **state)
{
    (void)state;
    parse("", "pinrun a");
    assert_int_equal(job.kill_after, 30000);
    assert_true(job.timeout == NO_LIMIT && job.wait_timeout == NO_LIMIT);
    parse("MPIEXEC_TIMEOUT=7", "pinrun --wait-timeout 5m --kill-after 0.5 a");
    assert_int_equal(job.timeout, 7000);
    assert_int_equal(job.wait_timeout, 300000);
    assert_int_equal(job.kill_after, 500);
    parse("I_MPI_JOB_TIMEOUT=7", "pinrun a : --timeout 2h b");
    assert_int_equal(job.timeout, 7200000);
    parse("I_MPI_JOB_TIMEOUT=7", "pinrun --timeout 0 a");
    assert_true(job.timeout == NO_LIMIT);
}

static void times_may_have_several_units_or_colons(void **state)
{
    (void)state;
    static const struct {
        const char *text;
        int64_t seconds;
    } good[] = {{"1:30:00", 5400},      {"1h30m", 5400}, {"01:30", 90},
                {"1m30s", 90},          {"1.5H", 5400},  {"1:00:00:05", 86405},
                {"2-12:00:00", 216000}, {"1d1s", 86401}, {"1s1000ms", 2}};
    static const char *const bad[] = {
        "",     "1h30",    "30m1h",   "1h1h", "1:",    ":1",  "1::2", "1:2:3:4:5",
        "2-12", "1:2-3:4", "1-2-3:4", "-5",   "1h:30", "1e3", "4000d"};
    int64_t milliseconds;
    for (size_t i = 0; i < PIN_COUNT(good); i++) {
        assert_int_equal(read_duration(good[i].text, &milliseconds, &err), 0);
        assert_int_equal(milliseconds, good[i].seconds * 1000);
    }
    for (size_t i = 0; i < PIN_COUNT(bad); i++)
        assert_int_equal(read_duration(bad[i], &milliseconds, &err), -1);
}

static void sizes_need_a_unit(void **state)
{
    (void)state;
    parse("", "pinrun --mem-limit 512M a");
    assert_int_equal(job.mem_limit, 512 << 20);
    parse("", "pinrun --mem-limit=1.5gib a");
    assert_int_equal(job.mem_limit, 3 << 29);
    assert_int_equal(try_parse("", "pinrun --mem-limit 512 a"), -1);
    assert_int_equal(try_parse("", "pinrun --mem-limit 0G a"), -1);
    assert_int_equal(try_parse("", "pinrun --mem-limit 2000T a"), -1);
}

static void the_report_takes_a_file_only_after_an_equals_sign(void **state)
{
    (void)state;
    parse("", "pinrun --report a b");
    assert_true(job.report && !job.report_file);
    assert_words(&job.segments[0].argv, "a b");
    parse("", "pinrun --report=a b");
    assert_string_equal(job.report_file, "a");
    assert_int_equal(try_parse("", "pinrun --report= a"), -1);
}

static void other_names_share_unless_told_how_to_wait(void **state)
{
    (void)state;
    parse("", "/usr/bin/mpiexec.pin a");
    assert_true(job.share_after == NO_LIMIT);
    parse("", "/x/mpiexec.hydra a");
    assert_int_equal(job.share_after, 10000);
    assert_false(job.output.as_mpirun);
    parse("PIN_WHEN_FULL=wait", "mpirun a");
    assert_true(job.share_after == NO_LIMIT && job.output.as_mpirun);
    parse("", "oshrun a");
    assert_true(job.share_after == 10000 && job.output.as_mpirun);
    parse("", "mpirun --wait-timeout 1m a");
    assert_true(job.share_after == NO_LIMIT);
    parse("PIN_WHEN_FULL=wait", "mpirun --when-full FAIL a");
    assert_int_equal(job.when_full, PIN_WHEN_FULL_FAIL);
}

static void variables_reach_their_segments(void **state)
{
    (void)state;
    parse("E=e F=f", "pinrun -env A=1 -x B=2 a -x C : -genv A 0 -x E -x UNSET -envlist F,G b");
    assert_words(&job.segments[0].argv, "a -x C");
    assert_words(&job.segments[0].settings, "A=1 B=2");
    assert_words(&job.segments[0].inherited, "E=e F=f");
    assert_words(&job.segments[1].settings, "A=0 B=2 E=e");
    assert_words(&job.segments[1].inherited, "F=f");
    parse("U_A=1 U_B=2 V=3", "pinrun -genvnone -x U_* A=b=c a");
    assert_words(&job.segments[0].inherited, "");
    assert_words(&job.segments[0].settings, "A=b=c U_A=1 U_B=2");
    parse("", "pinrun --mca btl ^x --mca pmix y -gmca ess z --pmixmca gds hash a : b");
    assert_words(&job.segments[1].settings, "PMIX_MCA_gds=hash OMPI_MCA_btl=^x");
    parse("A=1 B=2 C_1=3 L=l",
          "pinrun -genvexcl A --unset-env C_* --append-env L[,] z a : -envexcl B b");
    assert_words(&job.segments[0].inherited, "B=2 L=l");
    assert_words(&job.segments[1].inherited, "L=l");
    assert_words(&job.segments[0].settings, "L=l,z");
    parse("LD_PRELOAD=p PATH=/b", "pinrun -ilp64 -check_mpi -prot --prefix /o a");
    assert_words(&job.segments[0].settings,
                 "LD_PRELOAD=p:libmpi_ilp64.so:libVTmc.so "
                 "I_MPI_PRINT_PROT=1 PATH=/o/bin:/b LD_LIBRARY_PATH=/o/lib");
}

static void directories_belong_to_their_segments(void **state)
{
    (void)state;
    parse("", "pinrun -wdir /a -gpath /p a : b");
    assert_string_equal(job.segments[0].directory, "/a");
    assert_null(job.segments[1].directory);
    assert_string_equal(job.segments[1].path, "/p");
}

static void the_remote_shell_is_chosen(void **state)
{
    (void)state;
    parse("", "pinrun -rsh a");
    assert_words(&job.remote_shell, "rsh");
    parse("HYDRA_LAUNCHER_EXEC=x", "pinrun -bootstrap-exec y a");
    assert_words(&job.remote_shell, "y");
    assert_int_equal(job.starter, START_SHELL);
    parse("I_MPI_HYDRA_BOOTSTRAP=slurm I_MPI_HYDRA_BOOTSTRAP_EXEC=srun", "pinrun a");
    assert_true(job.starter == START_DEFAULT && !job.remote_shell.count);
    parse("HYDRA_BOOTSTRAP=slurm", "pinrun --mca plm_rsh_agent x:y a");
    assert_words(&job.remote_shell, "x");
    parse("HYDRA_BOOTSTRAP=slurm HYDRA_BOOTSTRAP_EXEC=srun", "pinrun -ssh a");
    assert_true(job.starter == START_SHELL && !job.remote_shell.count);
    parse("HYDRA_BOOTSTRAP=slurm", "pinrun -launcher-exec x -launcher ssh a");
    assert_words(&job.remote_shell, "x");
    parse("", "pinrun -launcher fork a");
    assert_int_equal(job.starter, START_HERE);
}

static void the_remote_shell_gets_its_arguments_and_not_sruns(void **state)
{
    (void)state;
    parse("HYDRA_LAUNCHER_EXTRA_ARGS=-p22", "pinrun -enable-x a");
    assert_words(&job.remote_shell, "ssh -p22 -X");
    assert_int_equal(job.starter, START_DEFAULT);
    parse("PRTE_MCA_plm_ssh_args=-4", "pinrun --rsh=x a");
    assert_words(&job.remote_shell, "x -4");
    parse("HYDRA_BOOTSTRAP=slurm HYDRA_LAUNCHER_EXTRA_ARGS=-K", "pinrun a");
    assert_words(&job.remote_shell, "");
    parse("HYDRA_LAUNCHER_EXTRA_ARGS=--overlap", "pinrun a");
    assert_words(&job.remote_shell, "");
    parse("HYDRA_BOOTSTRAP=slurm HYDRA_LAUNCHER_EXTRA_ARGS=--external-launcher "
          "OMPI_MCA_plm_rsh_args=-4",
          "pinrun -launcher ssh a");
    assert_words(&job.remote_shell, "ssh -4");
    parse("SLURM_JOB_NODELIST=a", "pinrun --mca plm ^tm a");
    assert_int_equal(job.starter, START_DEFAULT);
    parse("SLURM_JOB_NODELIST=a", "pinrun --mca plm rsh a");
    assert_int_equal(job.starter, START_SHELL);
}

static void failures_are_tolerated_as_each_dialect_says(void **state)
{
    (void)state;
    static const struct {
        const char *line;
        struct tolerance expected;
    } cases[] = {
        {"pinrun -mca orte_abort_on_non_zero_status 0 a", {.status = true}},
        {"pinrun --prtemca state_base_error_non_zero_exit false a", {.status = true}},
        {"pinrun --runtime-options show-progress,ERROR-NONZERO=f a", {.status = true}},
        {"pinrun --prtemca prte_allowed_exit_without_sync 1 a", {.no_finalize = true}},
        {"pinrun -disable-auto-cleanup a", {true, true, true}},
        {"pinrun --rtos recoverable,error-nonzero-status a", {true, true, true}},
        {"pinrun I_MPI_FAULT_CONTINUE=on a", {true, true, true}},
        {"pinrun -dac -enable-auto-cleanup --with-ft no --max-restarts 0 a", {0}},
    };
    for (size_t i = 0; i < PIN_COUNT(cases); i++) {
        parse("", cases[i].line);
        assert_memory_equal(&job.tolerates, &cases[i].expected, sizeof job.tolerates);
    }
}

static void job_wide_settings_are_read(void **state)
{
    (void)state;
    parse("I_MPI_DEBUG=3", "pinrun -env I_MPI_FABRICS shm:dapl -membind bind:0,2 -s all a : b");
    assert_true(job.fabric == FABRIC_VERBS && job.fabric_is_preference);
    assert_int_equal(job.memory_policy, MEMORY_BIND);
    assert_string_equal(pin_set_text(job.memory_nodes).text, "0,2");
    assert_true(job.stdin_rank == STDIN_ALL && !job.report_bindings);
    parse("I_MPI_DEBUG=+5,pid I_MPI_FABRICS=shm:ofa", "pinrun --fabric shm:tcp -iface ib0 a");
    assert_true(job.fabric == FABRIC_TCP && !job.fabric_is_preference && job.report_bindings);
    assert_string_equal(job.interface, "ib0");
}

static void a_narrower_rank_than_the_dialect_gives_is_noted(void **state)
{
    (void)state;
    parse("", "pinrun a : -env I_MPI_PIN_DOMAIN auto b : --map-by socket c : --map-by numa:PE=2 d");
    for (size_t i = 0; i < 4; i++)
        assert_int_equal(job.segments[i].width_unasked, i == 1 || i == 2);
}

static void the_fabric_check_has_a_rank_a_host(void **state)
{
    (void)state;
    struct plan plan;
    parse("", "pinrun --check-fabric -H a:4,b,a -n 9");
    assert_true(job.check_fabric && job.nsegments == 1 && !job.segments[0].argv.count);
    assert_int_equal(
        plan_make(&plan, &job, (struct host_facts[]){{.same_as = 0}, {.same_as = 1}}, &err), 0);
    assert_true(plan.size == 2 && plan.nparts == 2);
    plan_clear(&plan);
}

static void two_names_of_one_host_make_one_share(void **state)
{
    (void)state;
    struct plan plan;
    const struct host_facts facts[] = {{.same_as = 0}, {.same_as = 1}, {.same_as = 0}};
    parse("", "pinrun -H a,b,alias --exclude-cpus 3 --oversubscribe -n 1 x : -n 2 y");
    assert_false(dist_needs_shapes(&job));
    assert_int_equal(plan_make(&plan, &job, facts, &err), 0);
    assert_int_equal(plan.nparts, 2);
    const struct planned_part *part = &plan.parts[0];
    assert_true(part->nranks == 2 && part->ranks[1].rank == 2 && part->ranks[1].segment == 1);
    assert_true(part->request.ngroups == 1 && part->request.crowding == PIN_CROWDING_ALLOW);
    assert_string_equal(pin_set_text(part->request.excluded).text, "3");
    plan_clear(&plan);
}

static void unlike_hosts_get_ranks_by_their_own_shapes(void **state)
{
    (void)state;
    struct plan plan;
    const struct host_facts facts[] = {{.same_as = 0, .shape = {.count[PIN_LEVEL_PACKAGE] = 1}},
                                       {.same_as = 1, .shape = {.count[PIN_LEVEL_PACKAGE] = 4}}};
    parse("", "pinrun -H a,b --map-by ppr:2:socket x");
    assert_true(dist_needs_shapes(&job));
    assert_int_equal(plan_make(&plan, &job, facts, &err), 0);
    assert_true(plan.parts[0].nranks == 2 && plan.parts[1].nranks == 8);
    plan_clear(&plan);
}

#define PICK(seed, array) (array)[(size_t)rand_r(seed) % PIN_COUNT(array)]

static void check_plan(void)
{
    struct host_facts *facts = xcalloc(job.hosts.count, sizeof *facts);
    struct plan plan;
    size_t ranks = 0;
    for (size_t i = 0; i < job.hosts.count; i++)
        facts[i] =
            (struct host_facts){.same_as = i == 2 ? 0 : i, .shape = {{1, 2, 2, 2, 4, 4, 4, 8}}};
    bool planned = plan_make(&plan, &job, facts, &err) == 0;
    for (size_t i = 0; planned && i < plan.nparts; i++) {
        assert_int_equal(pin_request_nranks(&plan.parts[i].request), plan.parts[i].nranks);
        ranks += plan.parts[i].nranks;
    }
    assert_true(!planned || (ranks > 0 && ranks == plan.size));
    plan_clear(&plan);
    free(facts);
}

/* Either way nothing may crash or leak, which a sanitized build checks. */
static void jumbled_lines_are_planned_or_refused(void **state)
{
    (void)state;
    static const char *const options[] = {"-n ",
                                          "-np ",
                                          "-H ",
                                          "-ppn ",
                                          "--map-by ",
                                          "--bind-to ",
                                          "--rank-by ",
                                          "--cpu-set ",
                                          "-binding ",
                                          "--output ",
                                          "-membind ",
                                          "-rr -x ",
                                          "x : -n ",
                                          "I_MPI_PIN_DOMAIN=",
                                          "I_MPI_PIN_PROCS=",
                                          "MV2_CPU_MAPPING=",
                                          "-npersocket "};
    static const char *const pieces[] = {
        "1",   "2",      "3",     "7",     "a,b:2,c",  "core",     "node",    "socket",
        "seq", "ppr:2:", "user:", ":PE=2", "pe-list=", ":ordered", "domain=", "auto",
        ":",   ",",      "-",     "[",     "]",        "=",        ";"};
    unsigned seed = 1, accepted = 0;
    for (int round = 0; round < 20000; round++) {
        char line[512] = "mpirun";
        for (int n = rand_r(&seed) % 3; n >= 0; n--) {
            snprintf(line + strlen(line), sizeof line - strlen(line), " %s", PICK(&seed, options));
            do
                snprintf(line + strlen(line), sizeof line - strlen(line), "%s",
                         PICK(&seed, pieces));
            while (rand_r(&seed) % 3 == 0);
        }
        snprintf(line + strlen(line), sizeof line - strlen(line), " x");
        *err.text = '\0';
        if (try_parse("", line) < 0) {
            assert_true(*err.text);
            continue;
        }
        accepted++;
        check_plan();
    }
    assert_in_range(accepted, 1000, 19000);
}

/* The words of the pages that describe options, with mdoc's "Fl x" spelled "-x". */
static struct strings manual_words(void)
{
    static const char *const pages[] = {"man/pinrun.1", "man/pin-switching.7", "man/pin-sweep.7",
                                        "man/pin-torch.7"};
    struct strings words = {0};
    char word[256] = "-";
    for (size_t i = 0; i < PIN_COUNT(pages); i++) {
        FILE *page = fopen(pages[i], "re");
        assert_non_null(page);
        for (bool is_flag = false; fscanf(page, "%254s", word + 1) == 1;) {
            strings_add(&words, is_flag ? word : word + 1);
            is_flag = is_one_of(word + 1, "Fl .Fl");
        }
        fclose(page);
    }
    return words;
}

static void assert_documented(const struct strings *words, const char *name)
{
    /* The manual gives the rule for this prefix once. */
    const char *rest = after_prefix(name, "OMPI_MCA_") ?: name;
    for (size_t i = 0; i < words->count; i++) {
        if (strcmp(words->items[i], rest) == 0)
            return;
    }
    fail_msg("the manual does not mention %s", name);
}

static void the_manual_has_every_option_and_variable(void **state)
{
    (void)state;
    struct strings words = manual_words();
    for (const struct dialect *const *dialect = dialects; *dialect; dialect++) {
        for (const struct option *option = (*dialect)->options; *option->names; option++) {
            for (const char *const *name = option->names; *name; name++) {
                assert_ptr_equal(option_find(*name), option); /* no two rows share a name */
                assert_documented(&words, *name);
            }
        }
        for (const struct variable *row = (*dialect)->variables; *row->names; row++) {
            for (const char *const *name = row->names; *name; name++)
                assert_documented(&words, *name);
        }
    }
    strings_clear(&words);
}

static void the_manual_has_no_other_option(void **state)
{
    (void)state;
    struct strings words = manual_words();
    for (size_t i = 1; i < words.count; i++) {
        const char *word = words.items[i];
        if (is_one_of(words.items[i - 1], "Fl .Fl") && strcmp(word, "--") != 0 &&
            !option_find(word))
            fail_msg("the manual mentions %s, which is no option", word);
    }
    strings_clear(&words);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(limits_have_defaults_and_units),
        cmocka_unit_test(times_may_have_several_units_or_colons),
        cmocka_unit_test(sizes_need_a_unit),
        cmocka_unit_test(the_report_takes_a_file_only_after_an_equals_sign),
        cmocka_unit_test(other_names_share_unless_told_how_to_wait),
        cmocka_unit_test(variables_reach_their_segments),
        cmocka_unit_test(directories_belong_to_their_segments),
        cmocka_unit_test(the_remote_shell_is_chosen),
        cmocka_unit_test(the_remote_shell_gets_its_arguments_and_not_sruns),
        cmocka_unit_test(failures_are_tolerated_as_each_dialect_says),
        cmocka_unit_test(job_wide_settings_are_read),
        cmocka_unit_test(a_narrower_rank_than_the_dialect_gives_is_noted),
        cmocka_unit_test(the_fabric_check_has_a_rank_a_host),
        cmocka_unit_test(two_names_of_one_host_make_one_share),
        cmocka_unit_test(unlike_hosts_get_ranks_by_their_own_shapes),
        cmocka_unit_test(jumbled_lines_are_planned_or_refused),
        cmocka_unit_test(the_manual_has_every_option_and_variable),
        cmocka_unit_test(the_manual_has_no_other_option),
    };
    return cmocka_run_group_tests(tests, NULL, clear_job);
}
