/* Loads two libraries in turn, which come to lie at the same address. With -DNAME it is one of them. */
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#ifdef NAME
int NAME(void);
int NAME(void)
{
    return getppid() < 0;
}
#else
/* It waits for a byte before it loads each, and before it unloads it. */
int main(int argc, char **argv)
{
    for (int index = 1; index + 1 < argc && getchar() != EOF; index += 2) {
        void *library = dlopen(argv[index], RTLD_NOW);
        void *symbol = library ? dlsym(library, argv[index + 1]) : NULL;
        int (*function)(void);
        memcpy(&function, &symbol, sizeof symbol);
        if (!symbol || function() || getchar() == EOF || dlclose(library))
            return 1;
    }
    return 0;
}
#endif
