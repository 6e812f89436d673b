/* When children are sought, if a source announces them. */
#include "family.h"
#include "units.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

/* Of ten askings within a second. */
static unsigned count_searches(struct rt_family *family, uint64_t *now)
{
    unsigned count = 0;
    for (int asking = 0; asking < 10; asking++)
        count += rt_family_should_search(family, *now += 50 * RT_MILLISECOND);
    return count;
}

static void give_birth(void)
{
    pid_t child = fork();
    if (!child)
        _exit(0);
    assert_int_equal(waitpid(child, NULL, 0), child);
}

static void only_a_doubt_causes_searches_while_births_are_announced(void **state)
{
    (void)state;
    struct rt_family family = {.is_announced = true};
    uint64_t now = 0;
    give_birth();
    assert_int_equal(count_searches(&family, &now), 0);
    rt_family_doubt(&family);
    assert_int_equal(count_searches(&family, &now), 2);
    assert_int_equal(count_searches(&family, &now), 0);
    family.is_announced = false;
    assert_in_range(count_searches(&family, &now), 2, 10);
    rt_family_close(&family);
}

static void births_are_seen_again_after_a_lack_of_descriptors(void **state)
{
    (void)state;
    struct rt_family family = {0};
    uint64_t now = 0;
    struct rlimit limit;
    assert_int_equal(getrlimit(RLIMIT_NOFILE, &limit), 0);
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, limit.rlim_max}), 0);
    count_searches(&family, &now);
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &limit), 0);
    give_birth();
    assert_in_range(count_searches(&family, &now), 2, 10);
    rt_family_close(&family);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_a_doubt_causes_searches_while_births_are_announced),
        cmocka_unit_test(births_are_seen_again_after_a_lack_of_descriptors),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
