/* How many cores a rank with a guessed width should have, from the threads that it uses.
 *
 * A rank *needs* the cores of its guess that it uses, and *wants* a core for each busy thread.
 * Where cores are short, ranks are held to a *level*: each has what it needs, and beyond that no
 * more than this many cores. So level 1 leaves only what is needed, and WIDTH_ANY takes only what
 * is idle. */
#pragma once

#include "daemon/ledger/ledger.h"

#define WIDTH_ANY SIZE_MAX

/* Not a level of need: each rank has its whole guess, whether it uses that or not. */
#define WIDTH_GUARANTEED 0

/* To be called once a claim has its placement. It keeps the starting widths that a record gave. */
int width_start(struct claim *claim, struct pin_error *err);

/* Takes the threads that an agent reports. Returns whether anything has changed. */
bool width_read_use(struct claim *claim, json_object *message);

/* To be called when a claim is nested in this one, or ceases to be. */
void width_note_children(struct ledger *ledger, struct claim *claim);

/* Lowers the guesses of a new claim until it needs at most `ncores`, as far as that helps. */
void width_limit_guesses(struct claim *claim, size_t ncores);

/* The cores that a rank has a right to whenever it uses them. */
size_t width_guaranteed(const struct claim *claim, size_t rank);

/* The width that a rank has at a level. That is its present one if it does not follow use. */
size_t width_at(const struct claim *claim, size_t rank, size_t level);

/* Whether each rank has the same width at every level, so that it neither lends nor grows. */
bool width_is_settled(const struct claim *claim);

/* The cores that the claim's ranks lack at a level. */
size_t width_deficit(const struct claim *claim, size_t level);

/* Adds to `cpus` the cores that a rank gives up to be `width` wide: first those that it grew into.
 */
int width_add_surplus(hwloc_bitmap_t cpus, const struct pin_topo *topo, const struct claim *claim,
                      size_t rank, size_t width);

/* The *spare* cores are those beyond the ranks' rights, which they give up whenever asked. The
 * last adds their CPUs to `cpus`. */
size_t width_count_spare(const struct claim *claim);
size_t width_count_spare_above(const struct claim *claim, size_t level);
int width_add_spare(hwloc_bitmap_t cpus, const struct pin_topo *topo, const struct claim *claim);
