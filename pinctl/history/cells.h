/* A job's facts as people read them. Each adds to a line, and adds "-" for what is not known. */
#pragma once

#include "pinctl/history/line.h"

typedef void cell_writer(struct line *line, const struct pin_record *job);

cell_writer cell_id, cell_name, cell_status, cell_ended, cell_wait, cell_run, cell_cores, cell_cpu,
    cell_memory, cell_hosts, cell_directory, cell_output, cell_command;

void cell_add_text(struct line *line, const char *text);
void cell_add_date(struct line *line, int64_t date);
void cell_add_duration(struct line *line, int64_t milliseconds);
void cell_add_percent(struct line *line, int64_t part, int64_t whole);
