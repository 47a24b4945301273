/* One table of the job's plain settings: which of them agents are told, and which a spawned world
 * inherits. A new field of struct job needs a row there. */
#pragma once

#include "launcher/job/job.h"

/* Those for agents, as fields of a JSON object. */
void settings_to_json(const struct job *job, json_object **json);
void settings_from_json(struct job *job, json_object *json, struct pin_error *err);

/* Copies those that a spawned world inherits into a zeroed job. */
void settings_inherit(struct job *spawned, const struct job *first);

/* Frees what any of them owns. */
void settings_clear(struct job *job);
