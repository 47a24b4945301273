/* Applies the dialects' variables and MCA keys: from files, the environment and options. */
#pragma once

#include "launcher/cli/parser.h"

/* Applies the variables of this scope, from the weakest layer to the strongest. */
int variables_apply(struct parser *p, enum scope scope);

/* Does what the row says about a value that is not empty. */
int variable_set(struct parser *p, const struct variable *row, const char *value);

/* Its value in the strongest layer that has it, or NULL. */
const char *variable_value(const struct parser *p, const char *name);
