/* The rows of the dialects' tables, and the state that their setters fill. */
#pragma once

#include "launcher/cli/affinity.h"
#include "launcher/job/hostlist.h"
#include "launcher/mpi/installation.h"
#include "launcher/util/value.h"

/* Where variables come from, weakest first. */
enum layer { LAYER_FILES, LAYER_INHERITED, LAYER_GENV, LAYER_ENV, LAYER_GMCA, LAYER_MCA, LAYERS };

/* The libraries' own launchers, as bits. Intel MPI's also counts as HYDRA. */
enum { OPEN_MPI = 1, HYDRA = 2, INTEL_HYDRA = 4, ANY_LAUNCHER = 7 };

/* The hosts that one segment's options name. */
struct host_choice {
    struct host_list listed;
    const char *file;
};

/* The hosts that are used if no option names any. */
struct default_hosts {
    char *file, *list; /* at most one */
    bool batch_first;
    bool may_be_empty;
};

/* How other hosts are to be reached. */
struct remote {
    char *kind; /* as for Hydra's -launcher, or NULL */
    bool kind_typed;
    struct strings command;
    bool batch_first; /* the command is only for where no batch system starts agents */
    struct strings arguments;
    bool arguments_follow_kind; /* so they may be a batch system's, and not the command's */
    const char *x_option;       /* for ssh, or NULL */
    bool wraps_daemon;
    bool avoids_qrsh;
};

struct parser {
    struct job *job;
    struct pin_error *err;
    const char *name; /* that pinrun was called by */
    bool is_link;     /* that is another launcher's name */
    bool as_mpirun;
    bool in_rank;
    bool is_sweep;
    struct installation mpi;
    unsigned variables_of, files_of; /* the launchers whose settings apply */
    const char *defaults_file;       /* Hydra's, or NULL */
    struct strings layers[LAYERS];

    /* The setting being read. */
    bool typed;     /* it is an option or an MCA key, not a variable */
    bool from_file; /* of MCA parameters, or of Hydra's default options */
    bool segment_only;
    const char *second; /* the second word of an option that takes two */

    /* The segment being read. */
    struct segment *segment;
    struct affinity affinity;
    struct host_choice *choice;
    const char *env_list; /* names of the variables that it inherits, with commas; NULL for all */
    struct strings env_excluded; /* patterns for those that it does not */
    struct strings shared_env;   /* the part of LAYER_ENV that every segment has */

    /* The job, until it is complete. */
    const char *genv_list;
    struct strings genv_excluded;
    char *exec_agent;      /* a command to put before each program */
    struct strings gtools; /* Intel's tools, in the form of job->tools */
    bool gtools_are_typed;
    struct host_names known;
    struct default_hosts default_hosts;
    bool ignores_batch_hosts;
    bool needs_batch_hosts;
    char *rankfile;
    bool rankfile_physical;
    bool skip_this_host;
    bool timestamps;
    bool names_task_files;
    struct remote remote;
};

/* Returns -1 with a message in p->err, to which the caller adds the setting and its value. */
typedef int setter(struct parser *p, const char *value);

enum scope {
    FOR_JOB,     /* whichever segment it is in */
    FOR_SEGMENT, /* that it is in */
    FOR_LEADING, /* for the job in the first segment, else for its own */
    FOR_HOSTS,   /* fills p->choice */
};

/* What the reader of words does about an option, besides recording it. */
enum special {
    PLAIN,
    TAKES_ASSIGNMENT,
    DROPS_DEFAULTS, /* the options from Hydra's file */
    SHOWS_HELP,     /* this and the rest are refused in a file */
    SHOWS_VERSION,
    READS_SEGMENTS,
};

enum { MAX_NAMES = 8 };

/* An option that neither sets anything nor has a refusal is accepted and ignored. */
struct option {
    const char *names[MAX_NAMES + 1];
    /* For the help. It takes as many words as this has, or with "[=X]" only what follows a '='. */
    const char *operands;
    enum scope scope;
    setter *set;
    const char *preset;  /* the value of an option that takes none */
    size_t flag;         /* JOB_FLAG() of a field that it makes true */
    const char *defines; /* a variable that gets its value, for the whole job */
    bool early;          /* it defines variables, so it is applied before they are read */
    enum special special;
    const char *help;
    const char *refusal; /* what to do instead, unless its value turns it off */
};
#define JOB_FLAG(field) offsetof(struct job, field)

struct variable {
    const char *names[MAX_NAMES + 1]; /* of which later ones are stronger */
    setter *set;
    enum scope scope;    /* FOR_JOB or FOR_SEGMENT */
    bool top_level;      /* it does not apply to a launch inside a rank */
    const char *preset;  /* it is a switch, and this is the value for `set` if it is on */
    const char *neutral; /* values that ask for nothing, as for is_one_of() */
    const char *refusal; /* what to do instead, unless the value is neutral (by default: off) */
};

/* Both tables end with a row that has no names. */
struct dialect {
    const char *title;
    const struct option *options;
    const struct variable *variables;
};
