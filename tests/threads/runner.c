/* Runs the tests of one file, each in a process of its own. See criterion/criterion.h here. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/threads/criterion/criterion.h"

enum { MOST_TESTS = 64, PATIENCE_S = 300 };

static struct plain_test suite, tests[MOST_TESTS];
static int test_count;

void plain_check(bool holds, const char *condition, const char *file, int line)
{
    if (holds)
        return;
    fprintf(stderr, "%s:%d: false: %s\n", file, line, condition);
    _exit(EXIT_FAILURE);
}

void plain_register(struct plain_test test)
{
    cr_assert(test_count < MOST_TESTS);
    *(test.run ? &tests[test_count++] : &suite) = test;
}

static bool passes(const struct plain_test *test)
{
    pid_t child = fork();
    if (child == 0) {
        void (*steps[])(void) = {suite.init, test->init, test->run, test->fini, suite.fini};
        alarm(PATIENCE_S);
        for (size_t i = 0; i < sizeof steps / sizeof *steps; i++)
            if (steps[i])
                steps[i]();
        exit(EXIT_SUCCESS); /* which the sanitizer changes if it found a race */
    }
    int status;
    return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

int main(void)
{
    int failures = 0;
    for (int i = 0; i < test_count; i++) {
        bool passed = passes(&tests[i]);
        fprintf(stderr, "%s %s\n", passed ? "ok  " : "FAIL", tests[i].name);
        failures += !passed;
    }
    return failures > 0 || test_count == 0;
}
