/* The cores of a node as rows of boxes, with a key to the marks that appear in them. A live
 * screen also gets their load, and if it is too small for boxes, two letters a core. */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "pinctl/display/display.h"

static const char margin[] = "SOCKET NUMA  ";

/* The kinds of load, with the least that is worth a look, in percent. */
static const struct kind {
    const char *name; /* in a core's "load" */
    int notable;
    const char *style;
} kinds[] = {{"user", 10, "32"}, {"system", 30, "31"}, {"interrupt", 10, "1;35"}};

enum { LOAD_WIDTH = 4, HIGH_PERCENT = 50 };
enum { BLOCK = 8, CPU_WIDTH = 4 }; /* of the dense form */
enum { LINES_BESIDE_BOXES = 10 };  /* the summary, the keys and a job or two */

/* How a core is drawn: "[", its CPUs, a space, its mark, on a live screen its load, "]". */
struct box {
    bool all_cpus; /* or only the first */
    int gap;
    int cpus_width;
    int mark_width;
};

static int shown_length(const struct box *box, const struct snapshot_core *core)
{
    return (int)(box->all_cpus ? strlen(core->cpus) : strcspn(core->cpus, ",-"));
}

static struct box size_box(const struct snapshot *snapshot, bool all_cpus, int gap)
{
    struct box box = {.all_cpus = all_cpus, .gap = gap};
    for (size_t i = 0; i < snapshot->ncores; i++) {
        box.cpus_width = MAX(box.cpus_width, shown_length(&box, &snapshot->cores[i]));
        box.mark_width = MAX(box.mark_width, (int)strlen(snapshot->cores[i].mark));
    }
    return box;
}

/* The number of cores from `first` on that have its socket and NUMA node. */
static size_t group_size(const struct snapshot *snapshot, size_t first)
{
    const struct snapshot_core *cores = snapshot->cores;
    size_t end = first + 1;
    while (end < snapshot->ncores && cores[end].package == cores[first].package &&
           cores[end].numa == cores[first].numa)
        end++;
    return end - first;
}

static size_t rows_for(const struct screen *screen, const struct box *box, size_t ncores)
{
    int room = screen->width - (int)strlen(margin) + box->gap;
    int each = box->cpus_width + box->mark_width + (int)strlen("[ ]") + box->gap;
    if (screen->height)
        each += LOAD_WIDTH * (int)PIN_COUNT(kinds);
    return howmany(ncores, (size_t)MAX(room / each, 1));
}

static size_t height(const struct screen *screen, const struct snapshot *snapshot,
                     const struct box *box)
{
    size_t rows = 0;
    for (size_t first = 0, size; first < snapshot->ncores; first += size) {
        size = group_size(snapshot, first);
        rows += rows_for(screen, box, size);
    }
    return rows;
}

/* The widest box that makes the grid no taller than it has to be. */
static struct box choose_box(const struct screen *screen, const struct snapshot *snapshot)
{
    struct box boxes[] = {size_box(snapshot, true, 1), size_box(snapshot, true, 0),
                          size_box(snapshot, false, 1), size_box(snapshot, false, 0)};
    size_t least = height(screen, snapshot, &boxes[PIN_COUNT(boxes) - 1]), i = 0;
    while (i + 1 < PIN_COUNT(boxes) && height(screen, snapshot, &boxes[i]) > least)
        i++;
    return boxes[i];
}

static void draw_place(const struct screen *screen, const char *heading, int number, bool shown)
{
    int width = (int)strlen(heading);
    if (shown && number != CORE_NO_PLACE)
        screen_print(screen, NULL, "%*d ", width, number);
    else
        screen_print(screen, NULL, "%*s ", width, shown ? "-" : "");
}

static void draw_margin(const struct screen *screen, const struct snapshot_core cores[],
                        size_t index, bool new_socket)
{
    draw_place(screen, "SOCKET", cores[index].package, index == 0 && new_socket);
    draw_place(screen, "NUMA", cores[index].numa, index == 0);
}

/* -1 if it is unknown. */
static int percent_of(const struct snapshot_core *core, const struct kind *kind)
{
    json_object *load = pin_get(core->json, "load");
    return load ? (int)pin_get_int(load, kind->name, 100, NULL) : -1;
}

static void draw_load(const struct screen *screen, const struct snapshot_core *core)
{
    for (const struct kind *kind = kinds; kind < kinds + PIN_COUNT(kinds); kind++) {
        int percent = percent_of(core, kind);
        if (percent < 0)
            screen_print(screen, NULL, "%*s", LOAD_WIDTH, "");
        else
            screen_print(screen, percent >= kind->notable ? kind->style : STYLE_QUIET, "%*d",
                         LOAD_WIDTH, percent);
    }
    screen_print(screen, NULL, "]");
}

static void draw_boxes(const struct screen *screen, const struct box *box,
                       const struct snapshot_core cores[], size_t ncores, bool new_socket)
{
    size_t per_row = howmany(ncores, rows_for(screen, box, ncores));
    for (size_t i = 0; i < ncores; i++) {
        const struct snapshot_core *core = &cores[i];
        bool starts_row = i % per_row == 0, ends_row = (i + 1) % per_row == 0 || i + 1 == ncores;
        if (starts_row)
            draw_margin(screen, cores, i, new_socket);
        screen_print(screen, NULL, "%*s", starts_row ? 1 : box->gap, "");
        screen_print(screen, core->style, "[%*.*s %-*s%s", box->cpus_width, shown_length(box, core),
                     core->cpus, box->mark_width, core->mark, screen->height ? "" : "]");
        if (screen->height)
            draw_load(screen, core);
        if (ends_row)
            screen_print(screen, NULL, "\n");
    }
}

/* One character for the whole mark; a sign of sharing or foreign load comes first. */
static void draw_holder_letter(const struct screen *screen, const struct snapshot_core *core)
{
    const char *problem =
        strpbrk(core->mark, (char[]){CORE_SIGN_SHARED, core_states[CORE_FOREIGN].sign, '\0'});
    const char *sign =
        isupper((unsigned char)core->mark[1]) ? &core_states[CORE_CLAIMED].sign : core->mark;
    screen_print(screen, core->style, "%c", *(problem ? problem : sign));
}

/* Of the last kind that is notable. */
static void draw_load_letter(const struct screen *screen, const struct snapshot_core *core)
{
    const struct kind *kind = kinds + PIN_COUNT(kinds) - 1;
    while (kind > kinds && percent_of(core, kind) < kind->notable)
        kind--;
    int percent = percent_of(core, kind);
    if (percent < kind->notable)
        screen_print(screen, STYLE_QUIET, percent < 0 ? " " : ".");
    else
        screen_print(screen, kind->style, "%c",
                     percent >= HIGH_PERCENT ? toupper(*kind->name) : *kind->name);
}

/* The cores in a row of the dense form, which is the same for all groups. */
static size_t letters_per_row(const struct screen *screen, const struct snapshot *snapshot)
{
    int room = screen->width - (int)strlen(margin) - CPU_WIDTH - 2;
    size_t most = (size_t)MAX(room / 2 / (BLOCK + 1), 1) * BLOCK, largest = 1;
    for (size_t first = 0, size; first < snapshot->ncores; first += size) {
        size = group_size(snapshot, first);
        largest = MAX(largest, size);
    }
    return roundup(howmany(largest, howmany(largest, most)), (size_t)BLOCK);
}

/* Blanks stand in for the cores that a short row lacks. */
static void draw_blocks(const struct screen *screen,
                        void (*draw)(const struct screen *, const struct snapshot_core *),
                        const struct snapshot_core cores[], size_t ncores, size_t per_row)
{
    for (size_t i = 0; i < per_row; i++) {
        screen_print(screen, NULL, "%*s", (i == 0) + (i % BLOCK == 0) + (i >= ncores), "");
        if (i < ncores)
            draw(screen, &cores[i]);
    }
}

static void draw_letters(const struct screen *screen, size_t per_row,
                         const struct snapshot_core cores[], size_t ncores, bool new_socket)
{
    for (size_t first = 0; first < ncores; first += per_row) {
        draw_margin(screen, cores, first, new_socket);
        screen_print(screen, NULL, " %*ld", CPU_WIDTH, strtol(cores[first].cpus, NULL, 10));
        draw_blocks(screen, draw_holder_letter, &cores[first], ncores - first, per_row);
        draw_blocks(screen, draw_load_letter, &cores[first], ncores - first, per_row);
        screen_print(screen, NULL, "\n");
    }
}

static bool has_sign(const struct snapshot *snapshot, char sign)
{
    for (size_t i = 0; i < snapshot->ncores; i++) {
        if (strchr(snapshot->cores[i].mark, sign))
            return true;
    }
    return false;
}

static void explain_numbers(struct screen *screen, const struct snapshot *snapshot,
                            const struct box *box)
{
    for (size_t i = 0; i < snapshot->ncores; i++) {
        const struct snapshot_core *core = &snapshot->cores[i];
        int length = shown_length(box, core);
        if (core->cpus[length]) {
            screen_flow(screen, 1, "Only a core's first CPU is shown:");
            screen_flow(screen, 1, "%.*s stands for %s.", length, core->cpus, core->cpus);
            screen_end_flow(screen);
            return;
        }
    }
}

static void draw_key(struct screen *screen, const struct snapshot *snapshot)
{
    enum { GAP = 3 };
    if (snapshot->njobs == 1)
        screen_flow(screen, GAP, "A = the job below");
    if (snapshot->njobs > 1)
        screen_flow(screen, GAP, "A-%s = the jobs below", job_label(snapshot->njobs - 1).text);
    if (has_sign(snapshot, CORE_SIGN_SHARED))
        screen_flow(screen, GAP, "%c = also other jobs", CORE_SIGN_SHARED);
    for (size_t i = 0; i < CORE_STATES; i++) {
        if (has_sign(snapshot, core_states[i].sign))
            screen_flow(screen, GAP, "%c = %s", core_states[i].sign, core_states[i].meaning);
    }
    screen_end_flow(screen);
}

void display_grid(struct screen *screen, const struct snapshot *snapshot)
{
    struct box box = choose_box(screen, snapshot);
    size_t per_row = letters_per_row(screen, snapshot);
    size_t nrows = height(screen, snapshot, &box);
    bool dense = screen->height && nrows > 2 && (int)nrows + LINES_BESIDE_BOXES > screen->height;
    if (dense) {
        screen_print(screen, STYLE_HEADING, "%s%*s  %-*s LOAD\n", margin, CPU_WIDTH, "CPU",
                     (int)(per_row + per_row / BLOCK), "HOLDER");
    } else {
        screen_print(screen, STYLE_HEADING, "%sCORES", margin);
        screen_print(screen, NULL, ", each as [CPU holder%s]\n",
                     screen->height ? " %user %system %irq" : "");
    }
    for (size_t first = 0, size; first < snapshot->ncores; first += size) {
        const struct snapshot_core *cores = &snapshot->cores[first];
        size = group_size(snapshot, first);
        bool new_socket = first == 0 || cores[-1].package != cores->package;
        if (dense)
            draw_letters(screen, per_row, cores, size, new_socket);
        else
            draw_boxes(screen, &box, cores, size, new_socket);
    }
    screen_print(screen, NULL, "\n");
    draw_key(screen, snapshot);
    if (dense)
        screen_paragraph(
            screen, "Load: u = user, s = system, i = interrupts; a capital is over half the time.");
    else
        explain_numbers(screen, snapshot, &box);
}
