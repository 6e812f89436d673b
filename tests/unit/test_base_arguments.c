/* Units and command lines. */
#include "format_support.h"

#include "options.h"
#include "units.h"

#include <stdlib.h>

#define REFUSED UINT64_MAX

static uint64_t parsed(bool (*parse)(const char *, uint64_t *), const char *text)
{
    uint64_t value;
    return parse(text, &value) ? value : REFUSED;
}

static void quantities_are_parsed_exactly(void **state)
{
    (void)state;
    assert_int_equal(parsed(rt_parse_duration, "30"), 30 * RT_SECOND);
    assert_int_equal(parsed(rt_parse_duration, "0.1s"), 100 * RT_MILLISECOND);
    assert_int_equal(parsed(rt_parse_duration, ".5m"), 30 * RT_SECOND);
    assert_int_equal(parsed(rt_parse_duration, "1.25h"), 4500 * RT_SECOND);
    assert_int_equal(parsed(rt_parse_duration, "500ms"), 500 * RT_MILLISECOND);
    assert_int_equal(parsed(rt_parse_duration, "20us"), 20000);
    assert_int_equal(parsed(rt_parse_duration, "0.99999999999999999999999999"), RT_SECOND - 1);
    assert_int_equal(parsed(rt_parse_duration, "9223372036854775807ns"), INT64_MAX);
    assert_int_equal(parsed(rt_parse_duration, "9223372036854775808ns"), REFUSED);
    assert_int_equal(parsed(rt_parse_duration, "18446744074s"), REFUSED);
    assert_int_equal(parsed(rt_parse_size, "64k"), 65536);
    assert_int_equal(parsed(rt_parse_size, "1.5G"), 3 << 29);
    assert_int_equal(parsed(rt_parse_size, "17179869184G"), REFUSED);
    assert_int_equal(parsed(rt_parse_count, "18446744073709551614"), UINT64_MAX - 1);
    assert_int_equal(parsed(rt_parse_count, "1.0"), REFUSED);
    static const char *const wrong[] = {"",    ".",   "s",    "-1",  "+1",    " 1",  "1 ",
                                        "1 s", "1e3", "0x10", "1,5", "1.2.3", "nan", "18446744073709551616"};
    for (size_t index = 0; index < RT_COUNT(wrong); index++) {
        assert_int_equal(parsed(rt_parse_duration, wrong[index]), REFUSED);
        assert_int_equal(parsed(rt_parse_size, wrong[index]), REFUSED);
        assert_int_equal(parsed(rt_parse_count, wrong[index]), REFUSED);
    }
}

static void figures_have_three_digits(void **state)
{
    (void)state;
    assert_string_equal(rt_format_duration(0).text, "0 ns");
    assert_string_equal(rt_format_duration(999).text, "999 ns");
    assert_string_equal(rt_format_duration(9996).text, "10.0 us");
    assert_string_equal(rt_format_duration(999499999).text, "999 ms");
    assert_string_equal(rt_format_duration(999500000).text, "1.00 s");
    assert_string_equal(rt_format_duration(1250000000).text, "1.25 s");
    assert_string_equal(rt_format_duration(UINT64_MAX).text, "18446744074 s");
    assert_string_equal(rt_format_size(1023).text, "1023 B");
    assert_string_equal(rt_format_size(12700).text, "12.4 KiB");
    assert_string_equal(rt_format_size((1 << 20) - 1).text, "1.00 MiB");
    assert_string_equal(rt_format_count(0).text, "0");
    assert_string_equal(rt_format_count(999).text, "999");
    assert_string_equal(rt_format_count(UINT64_MAX).text, "18,446,744,073,709,551,615");
}

static struct settings {
    bool all;
    const char *output;
    uint64_t rate;
    uint64_t duration;
    uint64_t size;
} settings;

static const struct rt_option common[] = {
    {"all", 'a', NULL, rt_option_flag, offsetof(struct settings, all), "everything"},
    {"output", 'o', "FILE", rt_option_string, offsetof(struct settings, output), "where to write\nand more"},
    {0},
};
static const struct rt_option amounts[] = {
    {"rate", 'r', "HZ", rt_option_count, offsetof(struct settings, rate), "how often"},
    {"duration", 'd', "T", rt_option_duration, offsetof(struct settings, duration), "how long"},
    {"the-very-largest-size", 0, "SIZE", rt_option_size, offsetof(struct settings, size), ""},
    {0},
};
static const struct rt_option_group groups[] = {{"Common", common, &settings},
                                                {"Amounts", amounts, &settings}};

/* Parses the words of `line`, and returns the operands with a '|' after each, or the error. */
static const char *parse(const char *line, bool operand_ends_options)
{
    static char words[200];
    static struct rt_error outcome;
    char *argv[20] = {"program"};
    int argc = 1;
    snprintf(words, sizeof words, "%s", line);
    for (char *word = strtok(words, " "); word; word = strtok(NULL, " "))
        argv[argc++] = word;
    settings = (struct settings){0};
    outcome.message[0] = '\0';
    int count = rt_options_parse(groups, RT_COUNT(groups), argc, argv, operand_ends_options, &outcome);
    for (int index = 1, size = 0; index <= count; index++)
        size += sprintf(outcome.message + size, "%s|", argv[index]);
    assert_true(count == -EINVAL || (count >= 0 && !argv[count + 1]));
    return outcome.message;
}

static void options_take_every_form(void **state)
{
    (void)state;
    assert_string_equal(parse("one --rate 5 - --output=a=b -ad2m --the-very-largest-size=1K two", false),
                        "one|-|two|");
    assert_true(settings.all && settings.rate == 5 && settings.size == 1024);
    assert_int_equal(settings.duration, 120 * RT_SECOND);
    assert_string_equal(settings.output, "a=b");
    assert_string_equal(parse("-ao - -r1 -r2", false), "");
    assert_string_equal(settings.output, "-");
    assert_int_equal(settings.rate, 2);
    assert_string_equal(parse("-r1 -- -a --", false), "-a|--|");
    assert_string_equal(parse("-r1 ruby -a -- x", true), "ruby|-a|--|x|");
    assert_false(settings.all);
    assert_int_equal(rt_options_parse(groups, 2, 0, (char *[]){NULL}, false, NULL), 0);
}

static void a_wrong_option_is_explained(void **state)
{
    (void)state;
    assert_string_equal(parse("--out=x", false), "unknown option --out; --help lists them");
    assert_string_equal(parse("-az", false), "unknown option -z; --help lists them");
    assert_string_equal(parse("--all=yes", false), "--all takes no value");
    assert_string_equal(parse("-o", false), "--output needs a value: FILE");
    assert_string_equal(parse("-o -- ruby", false), "--output needs a value: FILE");
    assert_string_equal(parse("--output=", false), "--output '': expected a value that isn't empty");
    assert_string_equal(parse("-r -1", false), "--rate '-1': expected a whole number");
    assert_contains(parse("-d soon", false), "--duration 'soon': expected a time");
    assert_contains(parse("--the-very-largest-size 1T", false), "expected a size");
}

static void help_lines_up(void **state)
{
    (void)state;
    char *text;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    rt_options_print(groups, RT_COUNT(groups), out);
    fclose(out);
    assert_string_equal(text, "\nCommon:\n"
                              "  -a, --all                 everything\n"
                              "  -o, --output FILE         where to write\n"
                              "                            and more\n"
                              "\nAmounts:\n"
                              "  -r, --rate HZ             how often\n"
                              "  -d, --duration T          how long\n"
                              "      --the-very-largest-size SIZE\n");
    free(text);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(quantities_are_parsed_exactly),
        cmocka_unit_test(figures_have_three_digits),
        cmocka_unit_test(options_take_every_form),
        cmocka_unit_test(a_wrong_option_is_explained),
        cmocka_unit_test(help_lines_up),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
