/* Setters for the labels and files of the ranks' output. */
#include <stdlib.h>
#include <string.h>

#include "launcher/cli/dialect.h"
#include "launcher/head/redirect.h"

#define TAG_LABEL "[1,%r]<%s>:"

int set_pattern(struct parser *p, char **field, const char *pattern)
{
    for (const char *at = strchr(pattern, '%'); at; at = strchr(at + 2, '%')) {
        if (!at[1] || !strchr(REDIRECT_PATTERN_LETTERS, at[1]))
            return refuse(p->err,
                          "'%.2s' means nothing; write %%r for the rank, %%h for the host, "
                          "%%t for the time or %%%% for a percent sign",
                          at);
    }
    replace_text(field, pattern);
    return 0;
}

int set_file_pattern(struct parser *p, char **field, const char *pattern)
{
    p->job->output.files_copy = false;
    return *pattern ? set_pattern(p, field, pattern)
                    : refuse(p->err, "name a file, such as out.%%r");
}

static int set_label(struct parser *p, const char *label)
{
    replace_text(&p->job->output.label, label);
    return 0;
}

/* Sends both streams to files: `path`, taken literally, and then a pattern for each. */
static int set_files(struct parser *p, const char *path, const char *out, const char *error)
{
    if (!*path)
        return refuse(p->err, "give a path for the output");
    char *literal = xcalloc(2 * strlen(path) + 1, 1);
    for (char *end = literal; *path; path++) {
        if (*path == '%')
            *end++ = '%';
        *end++ = *path;
    }
    for (size_t i = 0; i < 2; i++) {
        free(p->job->output.files[i]);
        p->job->output.files[i] = xformat("%s%s", literal, i ? error : out);
    }
    free(literal);
    p->job->output.files_copy = true;
    return 0;
}

int set_output_folder(struct parser *p, const char *value)
{
    struct strings fields = split(value, ":");
    const char *qualifiers = fields.items[1] ?: "";
    const char *layout = strcasestr(qualifiers, "nojobid") ? "/rank.%R/%s" : "/1/rank.%R/%s";
    int result;
    if (fields.count > 2 ||
        (*qualifiers && !is_one_of(qualifiers, "nocopy nojobid nocopy,nojobid nojobid,nocopy")))
        result = refuse_word(fields.items[fields.count - 1], "nocopy nojobid", p->err);
    else
        result = set_files(p, fields.items[0], layout, layout);
    p->job->output.files_copy = !strcasestr(qualifiers, "nocopy");
    strings_clear(&fields);
    return result;
}

int set_tagging(struct parser *p, const char *value)
{
    bool on;
    if (read_switch(value, &on, p->err) < 0)
        return -1;
    return on ? set_label(p, TAG_LABEL) : 0;
}

static int read_output_word(struct parser *p, const char *word)
{
    const char *folder = after_prefix(word, "dir=") ?: after_prefix(word, "directory=");
    const char *file = after_prefix(word, "file=") ?: after_prefix(word, "filename=");
    if (folder)
        return set_files(p, folder, "/1/rank.%R/%s", "/1/rank.%R/%s");
    if (file)
        return set_files(p, file, ".1.%R.out", ".1.%R.err");
    if (abbreviates(word, "tag-detailed") || abbreviates(word, "tag-fullname"))
        return set_label(p, TAG_LABEL " ");
    if (is_one_of(word, "rank"))
        return set_label(p, "[%r]<%s>: ");
    if (abbreviates(word, "timestamp"))
        p->timestamps = true;
    else if (abbreviates(word, "merge-stderr-to-stdout"))
        p->job->output.merge_stderr = true;
    else if (is_one_of(word, "copy nocopy"))
        p->job->output.files_copy = is_one_of(word, "copy");
    else if (is_one_of(word, "xml"))
        return refuse(p->err, "XML is not supported; " HINT_OUTPUT_FILES);
    else if (!is_one_of(word, "raw"))
        return refuse_word(word, "tag rank timestamp merge dir=PATH file=PATH nocopy", p->err);
    return 0;
}

static int read_words(struct parser *p, const char *value, setter *read)
{
    struct strings words = split(value, ",:");
    int result = 0;
    for (size_t i = 0; i < words.count && result == 0; i++)
        result = *words.items[i] || words.count == 1 ? read(p, words.items[i]) : 0;
    strings_clear(&words);
    return result;
}

int set_output(struct parser *p, const char *value)
{
    return read_words(p, value, read_output_word);
}

static int read_display_word(struct parser *p, const char *word)
{
    static const char choices[] = "bind bindings map map-devel allocation alloc";
    if (after_prefix(word, "topo") || after_prefix(word, "cpus") || after_prefix(word, "pars"))
        return 0;
    if (!is_one_of(word, choices))
        return refuse_word(word, choices, p->err);
    p->job->report_bindings |= !after_prefix(word, "alloc");
    return 0;
}

int set_display(struct parser *p, const char *value)
{
    return read_words(p, value, read_display_word);
}
