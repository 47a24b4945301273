/* pinctl's picture of a node, for states that are hard to bring about in a real daemon. */
#include <locale.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "pinctl/display/display.h"
#include "pinctl/display/snapshot.h"

/* json-c also reads ' as a quote, which is more legible in C. */
static json_object *parse(const char *text)
{
    json_object *status = json_tokener_parse(text);
    assert_non_null(status);
    return status;
}

/* Takes over the status. The caller frees the result. */
static char *draw(json_object *status, int width, bool colour)
{
    char *text;
    size_t size;
    struct screen screen = {.out = open_memstream(&text, &size), .width = width, .colour = colour};
    struct pin_error err = {0};
    assert_int_equal(display_host(&screen, status, &err), 0);
    fclose(screen.out);
    json_object_put(status);
    return text;
}

static const char every_state[] =
    "{'host':'n1','cores':["
    "{'cpus':'0,8','package':0,'numa':0,'state':'claimed','jobs':['n1.10']},"
    "{'cpus':'1,9','package':1,'numa':2,'state':'claimed','jobs':['n1.10','n1.11']},"
    "{'cpus':'2,10','package':0,'numa':0,'state':'claimed','jobs':['n1.10','n1.12']},"
    "{'cpus':'3,11','package':1,'numa':2,'state':'foreign',"
    " 'foreign':[{'pid':77,'user':'bo','command':'lmp'}]},"
    "{'cpus':'4,12','package':0,'numa':1,'state':'claimed','jobs':['n1.12'],"
    " 'foreign':[{'pid':77,'user':'bo','command':'lmp'}]},"
    "{'cpus':'5,13','package':1,'numa':2,'state':'foreign','foreign':[]},"
    "{'cpus':'16','package':null,'numa':null,'state':'offline'},"
    "{'cpus':'6,14','package':0,'numa':1,'state':'free'},"
    "{'cpus':'7,15','package':1,'numa':2,'state':'drained','drained':true}],"
    "'jobs':["
    "{'job':'n1.10','parent':null,'user':'cfd','command':'./sweep','cpus':'0-2,8-10',"
    " 'seconds':90061,'ranks':[{}]},"
    "{'job':'n1.11','parent':'n1.10','user':'cfd','command':'./solver','cpus':'1,9',"
    " 'seconds':3720,'stopped':true,'ranks':[{}]},"
    "{'job':'n1.12','user':'al','command':'/opt/bin/"
    "md','cpus':'2,4,10,12','seconds':65,'shared':true,"
    " 'gpus':'4-5','ranks':[{},{}]}],"
    "'waiting':[{'job':'n1.13','user':'cfd','cores':4,'command':'./post','seconds':9}]}";

static const char every_state_drawn[] =
    "n1: 1 of 8 cores free, 4 claimed, 2 foreign, 1 drained, 3 jobs, 1 waiting\n"
    "\n"
    "SOCKET NUMA  CORES, each as [CPU holder]\n"
    "     0    0  [ 0,8 A ] [2,10 A+]\n"
    "          1  [4,12 C!] [6,14 . ]\n"
    "     1    2  [ 1,9 B ] [3,11 ! ] [5,13 ! ] [7,15 - ]\n"
    "     -    -  [  16 x ]\n"
    "\n"
    "A-C = the jobs below   + = also other jobs   . = free   ! = foreign load\n"
    "- = drained   x = offline\n"
    "\n"
    "   JOB    USER  RANKS   TIME  CPUS       COMMAND   NOTE\n"
    "A  n1.10  cfd       1  1d01h  0-2,8-10   ./sweep\n"
    "B  n1.11  cfd       1  1h02m  1,9        ./solver  stopped, in A\n"
    "C  n1.12  al        2  1m05s  2,4,10,12  md        sharing, GPU 4-5\n"
    "\n"
    "   FOREIGN LOAD  USER  CPUS       COMMAND\n"
    "!  pid 77        bo    3-4,11-12  lmp\n"
    "!  hidden              5,13       (another user or container)\n"
    "\n"
    "   WAITING JOB  USER  CORES  WAITED  COMMAND\n"
    "1  n1.13        cfd       4      9s  ./post\n";

static void shows_every_state(void **state)
{
    (void)state;
    char *text = draw(parse(every_state), 80, false);
    assert_string_equal(text, every_state_drawn);
    free(text);
}

static void colour_is_never_the_only_cue(void **state)
{
    (void)state;
    char *plain = draw(parse(every_state), 80, false), *text = draw(parse(every_state), 80, true);
    assert_non_null(strchr(text, '\033'));
    for (char *at; (at = strchr(text, '\033'));) {
        const char *rest = strchr(at, 'm') + 1;
        memmove(at, rest, strlen(rest) + 1);
    }
    assert_string_equal(text, plain);
    free(text);
    free(plain);
}

static void shows_reservations_and_what_enforces_them(void **state)
{
    (void)state;
    char *text = draw(
        parse(
            "{'host':'n1','daemon':{'system':true,'enforcement':'cgroup'},'cores':["
            "{'cpus':'0','package':0,'numa':0,'state':'claimed','jobs':['14.n1','n1.7']},"
            "{'cpus':'1','package':0,'numa':0,'state':'reserved','jobs':['14.n1']},"
            "{'cpus':'2','package':0,'numa':0,'state':'reserved','jobs':['15.n1']}],'jobs':["
            "{'job':'14.n1','user':'al','cpus':'0-1','reservation':true,'enforcement':'cgroup'},"
            "{'job':'15.n1','user':'bo','cpus':'2','reservation':true,'enforcement':'batch'},"
            "{'job':'n1.7','parent':'14.n1','user':'al','cpus':'0','command':'md','ranks':[{}]}]}"),
        80, false);
    assert_string_equal(text, "n1: 0 of 3 cores free, 1 claimed, 2 reserved, 3 jobs\n"
                              "Batch jobs are confined by cgroups.\n"
                              "\n"
                              "SOCKET NUMA  CORES, each as [CPU holder]\n"
                              "     0    0  [0 C ] [1 Ar] [2 Br]\n"
                              "\n"
                              "A-C = the jobs below   r = reserved\n"
                              "\n"
                              "   JOB    USER  RANKS  TIME  CPUS  COMMAND  NOTE\n"
                              "A  14.n1  al        -    0s  0-1            batch job in a cgroup\n"
                              "B  15.n1  bo        -    0s  2              batch job, adopted\n"
                              "C  n1.7   al        1    0s  0     md       in A\n");
    free(text);
}

static void a_live_screen_shows_load_in_numbers_or_if_small_in_letters(void **state)
{
    (void)state;
    static const struct {
        int height;
        const char *parts[3];
    } cases[] = {
        {24, {"[0 A   99   1   0] [1 A!  31  69   0]", "[2 .    0   1  24]", "[3 -             ]"}},
        {5, {"0  A!        US", "2  .         i", "3  -  "}},
    };
    json_object *status =
        parse("{'jobs':[{'job':'a'}],'cores':["
              "{'cpus':'0','numa':0,'state':'claimed','jobs':['a'],'load':{'user':99,'system':1}},"
              "{'cpus':'1','numa':0,'state':'claimed','jobs':['a'],'foreign':[{'pid':1}],"
              "'load':{'user':31,'system':69}},"
              "{'cpus':'2','numa':1,'state':'free','load':{'system':1,'interrupt':24}},"
              "{'cpus':'3','numa':2,'state':'drained'}]}");
    for (size_t i = 0; i < PIN_COUNT(cases); i++) {
        char text[2048];
        struct screen screen = {
            .out = fmemopen(text, sizeof text, "w"), .width = 80, .height = cases[i].height};
        assert_int_equal(display_host(&screen, status, &(struct pin_error){0}), 0);
        fclose(screen.out);
        for (size_t part = 0; part < PIN_COUNT(cases[i].parts); part++)
            assert_non_null(strstr(text, cases[i].parts[part]));
    }
    json_object_put(status);
}

static void tolerates_a_later_releases_state(void **state)
{
    (void)state;
    char *text = draw(parse("{'cores':[{'cpus':'0','state':'asleep'}]}"), 80, false);
    assert_non_null(strstr(text, "[0 ?]"));
    free(text);
}

/* A job on each of 384 cores, and as many waiters and foreign processes, all with this name. */
static json_object *crowded_node(const char *name)
{
    json_object *status = parse("{'cores':[],'jobs':[],'waiting':[]}");
    pin_json_put(&status, "host", pin_json_text(name));
    for (int i = 0; i < 384; i++) {
        char text[2048];
        snprintf(text, sizeof text,
                 "{'cpus':'%d,%d','package':%d,'numa':%d,'state':'claimed','jobs':['%s.%d'],"
                 "'foreign':[{'pid':%d,'user':'%s','command':'%s'}]}",
                 i, i + 384, i / 192, i / 48, name, i, 4000000 + i, name, name);
        json_object_array_add(pin_get(status, "cores"), parse(text));
        snprintf(text, sizeof text,
                 "{'job':'%s.%d','user':'%s','command':'%s','cpus':'%d,%d','cores':384,"
                 "'seconds':99999999,'stopped':true,'shared':true,'gpus':'0,2,4,6'}",
                 name, i, name, name, i, i + 384);
        json_object_array_add(pin_get(status, "jobs"), parse(text));
        json_object_array_add(pin_get(status, "waiting"), parse(text));
    }
    return status;
}

static void fits_whatever_the_names(void **state)
{
    (void)state;
    static const char *const names[] = {
        "n",
        "a-name-that-goes-on-and-on-for-more-columns-than-any-table-could-give-it-and-then-more",
        "流体計算流体計算流体計算流体計算流体計算流体計算流体計算x流体計算流体計算流体計算",
        "e\u0301e\u0301e\u0301e\u0301e\u0301e\u0301e\u0301e\u0301e\u0301e\u0301e\u0301e\u0301",
    };
    static const int widths[] = {60, 80, 132};
    for (size_t i = 0; i < PIN_COUNT(names) * PIN_COUNT(widths); i++) {
        int width = widths[i % PIN_COUNT(widths)];
        char *text = draw(crowded_node(names[i / PIN_COUNT(widths)]), width, false), *rest = text;
        assert_non_null(strstr(text, " NT!]"));
        assert_non_null(strstr(text, ".383  "));
        for (char *line; (line = strsep(&rest, "\n"));) {
            assert_in_range(screen_measure(line), 0, width);
            assert_null(strchr(pin_make_printable(line), '?')); /* no character was split */
        }
        free(text);
    }
}

static void cuts_between_characters(void **state)
{
    (void)state;
    char start[] = "流体計算流体", end[] = "流体計算.4711", whole[] = "流体";
    screen_cut(start, 8, false);
    assert_string_equal(start, "流体...");
    screen_cut(end, 11, true);
    assert_string_equal(end, "...算.4711");
    screen_cut(whole, 4, false);
    assert_string_equal(whole, "流体");
}

static void labels_go_on_past_z(void **state)
{
    (void)state;
    assert_string_equal(job_label(25).text, "Z");
    assert_string_equal(job_label(26).text, "AA");
    assert_string_equal(job_label(701).text, "ZZ");
    assert_string_equal(job_label(702).text, "AAA");
}

int main(void)
{
    setlocale(LC_CTYPE, "C.UTF-8");
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(shows_every_state),
        cmocka_unit_test(colour_is_never_the_only_cue),
        cmocka_unit_test(shows_reservations_and_what_enforces_them),
        cmocka_unit_test(a_live_screen_shows_load_in_numbers_or_if_small_in_letters),
        cmocka_unit_test(tolerates_a_later_releases_state),
        cmocka_unit_test(fits_whatever_the_names),
        cmocka_unit_test(cuts_between_characters),
        cmocka_unit_test(labels_go_on_past_z),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
