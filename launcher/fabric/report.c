#include "launcher/fabric/report.h"

#include <stdlib.h>
#include <string.h>

#include "launcher/fabric/explain.h"
#include "launcher/util/alloc.h"

enum column { HOST, PORT, BOARD, STATE, LINK_LAYER, RATE, MTU, FIRMWARE, LOCKED_MEMORY, NCOLUMNS };

/* Two ranks of MPICH hang with 8 MiB and run with 128; more ranks need more. */
static const uint64_t ample_locked_memory = 1 << 30;

/* Both tables are made of these. An empty cell is unknown. */
struct row {
    char cells[NCOLUMNS][PIN_PORT_TEXT];
};

static const struct row host_headings = {
    {"HOST", "PORT", "BOARD", "STATE", "LINK LAYER", "RATE", "MTU", "FIRMWARE", "LOCKED MEMORY"}};
static const struct row link_headings = {{"BETWEEN", "AND", "RESULT", "LATENCY", "BANDWIDTH"}};

static const struct difference {
    enum column column;
    const char *name;
    const char *cure; /* NULL if the difference is no fault */
} differences[] = {
    {PORT, "port's name", NULL},
    {BOARD, "card model", NULL},
    {RATE, "rate", NULL},
    {FIRMWARE, "firmware", NULL},
    {LOCKED_MEMORY, "limit on locked memory", NULL},
    {LINK_LAYER, "link layer",
     "Such ports cannot reach each other: name ports of one kind in UCX_NET_DEVICES."},
    {MTU, "MTU",
     "A library that goes by its own port fails on large messages: give the ports one MTU, through "
     "the subnet manager or, on Ethernet, with ip link."},
};

static void set_cell(struct row *row, size_t column, const char *text)
{
    snprintf(row->cells[column], sizeof row->cells[column], "%s", text);
    pin_make_printable(row->cells[column]);
}

static void print_table(FILE *out, const struct row *headings, const struct row *rows, size_t nrows)
{
    size_t widths[NCOLUMNS] = {0}, ncolumns = 0;
    for (; ncolumns < NCOLUMNS && headings->cells[ncolumns][0]; ncolumns++) {
        widths[ncolumns] = strlen(headings->cells[ncolumns]);
        for (size_t i = 0; i < nrows; i++)
            widths[ncolumns] = MAX(widths[ncolumns], strlen(rows[i].cells[ncolumns]));
    }
    for (size_t i = 0; i <= nrows; i++) {
        const struct row *row = i == 0 ? headings : &rows[i - 1];
        for (size_t column = 0; column < ncolumns; column++) {
            int width = column + 1 < ncolumns ? (int)widths[column] + 2 : 0;
            fprintf(out, "%-*s", width, row->cells[column][0] ? row->cells[column] : "-");
        }
        fputc('\n', out);
    }
    fputc('\n', out);
}

static void describe_host(const struct host_record *host, struct row *row)
{
    set_cell(row, HOST, host->name);
    set_cell(row, PORT, host->port.name);
    set_cell(row, BOARD, host->port.board);
    set_cell(row, STATE, host->port.state);
    set_cell(row, LINK_LAYER, host->port.link_layer);
    set_cell(row, RATE, pin_port_is_active(&host->port) ? host->port.rate : "");
    if (host->port_mtu)
        snprintf(row->cells[MTU], PIN_PORT_TEXT, "%u", host->port_mtu);
    set_cell(row, FIRMWARE, host->port.firmware);
    set_cell(row, LOCKED_MEMORY,
             host->locked_memory == UINT64_MAX ? "unlimited"
                                               : pin_size_text((int64_t)host->locked_memory).text);
}

static void describe_link(const struct link_record *link, struct row *row)
{
    enum { RESULT = NSIDES, LATENCY, BANDWIDTH };
    for (size_t side = 0; side < NSIDES; side++)
        set_cell(row, side, link->hosts[side]->name);
    if (link->hosts[CALLER] == link->hosts[ECHO])
        set_cell(row, ECHO, "itself");
    if (link_passed(link)) {
        const struct outcome *timed = &link->outcomes[CALLER];
        snprintf(row->cells[RESULT], PIN_PORT_TEXT, "good up to %s",
                 pin_size_text(LARGEST_MESSAGE).text);
        snprintf(row->cells[LATENCY], PIN_PORT_TEXT, "%.1f us", (double)timed->smallest_trip / 2e3);
        snprintf(row->cells[BANDWIDTH], PIN_PORT_TEXT, "%.1f MB/s",
                 2e3 * LARGEST_MESSAGE / (double)timed->largest_trip);
    } else if (link_failing_size(link) == 0) {
        set_cell(row, RESULT, "no connection");
    } else {
        snprintf(row->cells[RESULT], PIN_PORT_TEXT, "fails at %s",
                 pin_size_text((int64_t)link_failing_size(link)).text);
    }
}

static void print_links(FILE *out, const struct link_record *links, size_t nlinks)
{
    struct row *rows = xcalloc(nlinks, sizeof *rows);
    for (size_t i = 0; i < nlinks; i++)
        describe_link(&links[i], &rows[i]);
    if (nlinks)
        print_table(out, &link_headings, rows, nlinks);
    free(rows);
}

static bool has_new_value(const struct row *rows, size_t index, enum column column)
{
    for (size_t i = 0; i < index; i++) {
        if (strcmp(rows[i].cells[column], rows[index].cells[column]) == 0)
            return false;
    }
    return rows[index].cells[column][0] != '\0';
}

/* Returns whether it printed a fault. */
static bool print_difference(FILE *out, const struct difference *difference, const struct row *rows,
                             size_t nrows)
{
    enum column column = difference->column;
    size_t nvalues = 0;
    for (size_t i = 0; i < nrows; i++)
        nvalues += has_new_value(rows, i, column);
    if (nvalues < 2)
        return false;

    fprintf(out, "%s: the %s differs:", difference->cure ? "Fault" : "Note", difference->name);
    for (size_t i = 0; i < nrows; i++) {
        if (!has_new_value(rows, i, column))
            continue;
        fprintf(out, " %s on %s", rows[i].cells[column], rows[i].cells[HOST]);
        for (size_t other = i + 1; other < nrows; other++) {
            if (strcmp(rows[other].cells[column], rows[i].cells[column]) == 0)
                fprintf(out, ", %s", rows[other].cells[HOST]);
        }
        fputs(--nvalues ? ";" : ".\n", out);
    }
    if (difference->cure)
        fprintf(out, "  %s\n", difference->cure);
    return difference->cure != NULL;
}

/* Returns whether it printed a fault. */
static bool print_trouble(FILE *out, const struct host_record *host, const struct row *row)
{
    if (host->trouble.code != PIN_OK)
        fprintf(out, "Fault: %s: %s.\n", row->cells[HOST], host->trouble.text);
    else if (host->locked_memory < ample_locked_memory)
        fprintf(out, "Note: %s: MPI jobs may need more locked memory (ulimit -l) than %s.\n",
                row->cells[HOST], row->cells[LOCKED_MEMORY]);
    return host->trouble.code != PIN_OK;
}

size_t fabric_report(FILE *out, const struct host_record *hosts, size_t nhosts,
                     const struct link_record *links, size_t nlinks)
{
    struct row *rows = xcalloc(nhosts, sizeof *rows);
    for (size_t i = 0; i < nhosts; i++)
        describe_host(&hosts[i], &rows[i]);
    print_table(out, &host_headings, rows, nhosts);
    print_links(out, links, nlinks);

    size_t nfaults = 0;
    for (size_t i = 0; i < PIN_COUNT(differences); i++)
        nfaults += print_difference(out, &differences[i], rows, nhosts);
    for (size_t i = 0; i < nhosts; i++)
        nfaults += print_trouble(out, &hosts[i], &rows[i]);
    for (size_t i = 0; i < nlinks; i++) {
        if (!link_passed(&links[i])) {
            link_explain(out, &links[i]);
            nfaults++;
        }
    }
    if (nfaults)
        fprintf(out, "The fabric check found %zu fault%s.\n", nfaults, PIN_PLURAL(nfaults));
    else
        fputs("The fabric check passed.\n", out);
    free(rows);
    return nfaults;
}
