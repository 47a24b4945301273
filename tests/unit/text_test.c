/* Users' text on its way into a terminal, a shell or a CPU set. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include <cmocka.h>

#include "launcher/reach/shell.h"

static void only_whole_printable_characters_stay(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"plain é 漢 😀", "plain é 漢 😀"},
        {"a\033[2J\n\x7f", "a?[2J??"},
        {"\xc2\x9b", "??"},
        {"cut \xe6\xbc", "cut ??"},
        {"\xc0\xaf", "??"},
        {"\xed\xa0\x80", "???"},
    };
    for (size_t i = 0; i < PIN_COUNT(cases); i++) {
        char *text = xstrdup(cases[i][0]);
        assert_string_equal(pin_make_printable(text), cases[i][1]);
        free(text);
    }
}

static void a_shell_reads_a_quoted_word_back_unchanged(void **state)
{
    (void)state;
    static const char *const words[] = {"",      "a b",     "it's", "$(echo x)`echo y`;*",
                                        "\\'\\", "!!\"$0\""};
    for (size_t i = 0; i < PIN_COUNT(words); i++) {
        char *quoted = shell_quote(words[i]), *command = xformat("printf '<%%s>' %s", quoted);
        char *expected = xformat("<%s>", words[i]), got[64] = "";
        FILE *shell = popen(command, "r");
        assert_non_null(fgets(got, sizeof got, shell));
        assert_int_equal(pclose(shell), 0);
        assert_string_equal(got, expected);
        free(quoted);
        free(command);
        free(expected);
    }
}

static void lists_are_read_as_the_kernel_writes_them(void **state)
{
    (void)state;
    static const char *const good[][2] = {
        {"", ""}, {"8,0-3", "0-3,8"}, {"010", "10"}, {"65535", "65535"}};
    static const char *const bad[] = {
        "0-", "-1", "3-1", "1,", ",1", "1 2", "0x1", "65536", "99999999999999999999"};
    for (size_t i = 0; i < PIN_COUNT(good); i++) {
        hwloc_bitmap_t set = pin_set_parse(good[i][0], NULL);
        assert_string_equal(pin_set_text(set).text, good[i][1]);
        hwloc_bitmap_free(set);
    }
    for (size_t i = 0; i < PIN_COUNT(bad); i++)
        assert_null(pin_set_parse(bad[i], NULL));
}

static void a_mask_holds_the_first_cpu_of_a_word(void **state)
{
    (void)state;
    static struct pin_mask mask;
    hwloc_bitmap_t set = hwloc_bitmap_alloc();
    for (unsigned word = 0; word < 3; word++) {
        hwloc_bitmap_only(set, word * 8 * (unsigned)sizeof(long));
        pin_mask_from_set(&mask, set);
        assert_int_equal(mask.size, (word + 1) * sizeof(long));
        assert_int_equal(mask.words[word], 1);
    }
    hwloc_bitmap_free(set);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_whole_printable_characters_stay),
        cmocka_unit_test(a_shell_reads_a_quoted_word_back_unchanged),
        cmocka_unit_test(lists_are_read_as_the_kernel_writes_them),
        cmocka_unit_test(a_mask_holds_the_first_cpu_of_a_word),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
