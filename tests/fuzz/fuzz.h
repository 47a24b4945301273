/* What the fuzz targets share. Each NAME_fuzz.c defines fuzz(), and says how it reads an input;
 * seeds/NAME has examples. No target reaches anything outside its process and one folder of its
 * own: stand_ins.c replaces what would. */
#pragma once

#include <assert.h>

#include "launcher/job/job.h"

enum { PARTS = 4 };

/* Lines of four hyphens cut an input into parts; those that it lacks are empty. */
struct part_of_input {
    char *text; /* may be changed; NUL follows it, and may be in it */
    size_t length;
};
extern struct part_of_input parts[PARTS];

void fuzz(void);

/* The path of a file in memory that holds this part. Where Pin reads a file's lines, the name "1"
 * means part 1, and so on. */
const char *fuzz_file(size_t part);

/* Two packages of six cores with two threads each, four GPUs and four InfiniBand cards. */
struct pin_topo *fuzz_machine(void);

/* Parses the command, and plans, places and encodes its job. */
void fuzz_launch(char **argv, char **envp);
void fuzz_plan(const struct job *job);

/* Reads a reply of pind as its clients do, and frees it. */
void fuzz_reply(json_object *reply);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
