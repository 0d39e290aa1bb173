/* Shared by the test programs. */
#ifndef CHECK_H
#define CHECK_H

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define CHECK(condition)                                                           \
    do {                                                                           \
        if (!(condition)) {                                                        \
            fprintf(stderr, "%s:%d: not true: %s\n", __FILE__, __LINE__, #condition); \
            exit(99);                                                              \
        }                                                                          \
    } while (0)

/* Prints a line that the test waits for. */
static inline void announce(const char *line)
{
    puts(line);
    fflush(stdout);
}

/* Goes on once the test has closed our standard input. */
static inline void wait_for_test(void)
{
    announce("waiting");
    while (getchar() != EOF)
        ;
}

__attribute__((noreturn)) static inline void sleep_for_ever(void)
{
    for (;;)
        pause();
}

#endif
