/* Allocates and frees step by step, as lines come on standard input, and answers each with a line:
 * "keep" 1,000 bytes, "free" the oldest that is kept, or "churn" through far more blocks than a ring holds.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SEPARATE __attribute__((noinline))

enum {
    MOST_KEPT = 16,
    CHURNED = 1000000
};

static void *volatile kept[MOST_KEPT];
static void *volatile latest;

static SEPARATE void keep(size_t index)
{
    kept[index % MOST_KEPT] = malloc(1000);
}

static SEPARATE void churn(void)
{
    for (int index = 0; index < CHURNED; index++)
        free(latest = malloc(24));
}

int main(void)
{
    size_t oldest = 0;
    size_t count = 0;
    for (char line[16]; fgets(line, sizeof line, stdin);) {
        if (strcmp(line, "keep\n") == 0)
            keep(count++);
        else if (strcmp(line, "churn\n") == 0)
            churn();
        else if (oldest < count)
            free(kept[oldest++ % MOST_KEPT]);
        puts("done");
        fflush(stdout);
    }
    return 0;
}
