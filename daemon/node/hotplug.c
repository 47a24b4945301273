#include "daemon/node/hotplug.h"

#include <stdlib.h>

#include "daemon/util/log.h"

/* The parts of the node that depend on its number of cores. */
struct machine {
    struct pin_topo *topo;
    struct vacancy *vacancies;
    struct foreign foreign, foreign_in_reservations;
};

static int machine_read(struct machine *machine, const struct node *node, struct pin_error *err)
{
    if (!(machine->topo = pin_topo_load(NULL, err)))
        return -1;
    if (!(machine->vacancies = calloc(machine->topo->ncores, sizeof *machine->vacancies)))
        return pin_fail_memory(err);
    /* The cores are numbered anew, so all are kept for the waiters as if just freed. */
    for (size_t core = 0; core < machine->topo->ncores; core++)
        machine->vacancies[core] = (struct vacancy){node->ledger.next_ticket, pin_now()};

    if (foreign_init(&machine->foreign, &node->ledger, machine->topo, node->lock_file,
                     FOREIGN_TO_NODE, err) < 0)
        return -1;
    return foreign_init(&machine->foreign_in_reservations, &node->ledger, machine->topo,
                        node->lock_file, FOREIGN_IN_RESERVATIONS, err);
}

static int replace_machine(struct node *node, struct pin_error *err)
{
    struct machine spare = {0};
    int result = machine_read(&spare, node, err) ?: drains_refit(&node->drains, spare.topo, err);
    if (result == 0) {
        struct claim *holder;
        TAILQ_FOREACH (holder, &node->ledger.granted, link)
            holdings_single_out(&node->ledger.holdings, holder);
        struct machine old = {node->topo, node->ledger.vacancies, node->foreign,
                              node->foreign_in_reservations};
        node->ledger.topo = node->topo = spare.topo;
        node->ledger.vacancies = spare.vacancies;
        node->foreign = spare.foreign;
        node->foreign_in_reservations = spare.foreign_in_reservations;
        spare = old;
    }
    foreign_clear(&spare.foreign);
    foreign_clear(&spare.foreign_in_reservations);
    free(spare.vacancies);
    pin_topo_free(spare.topo);
    return result;
}

bool hotplug_follow(struct node *node)
{
    hwloc_bitmap_t online = node->backend->read_online_cpus();
    if (!online)
        return false;
    /* hwloc need not agree with the kernel's list, and is then not asked again and again. */
    bool changed = !hwloc_bitmap_isequal(online, node->topo->cpus) &&
                   !(node->online && hwloc_bitmap_isequal(online, node->online));
    struct pin_error err;
    if (changed && replace_machine(node, &err) < 0) {
        LOG("cannot follow a change of CPUs: %s", err.text);
        hwloc_bitmap_free(online);
        return false;
    }
    if (changed)
        LOG("the online CPUs are now %s", pin_set_text(online).text);
    hwloc_bitmap_free(node->online);
    node->online = online;
    return changed;
}
