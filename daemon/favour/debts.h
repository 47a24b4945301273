/* A rank that leaves its cores keeps its weight until the next review. So that doing it again and
 * again gains nothing, its user then goes without new favours for many times as long. */
#pragma once

#include "libpin/sys/base.h"

struct debt;

/* A rank of this user's may have had its weight outside its claim for so many milliseconds. */
void debts_add(struct debt **debts, uid_t uid, int64_t milliseconds, int64_t now);

bool debts_bar(const struct debt *debts, uid_t uid, int64_t now);

/* Frees those that are paid by this time. */
void debts_forget(struct debt **debts, int64_t now);
