/* Criterion cannot start under ThreadSanitizer. This is enough of its interface for a file of
 * thread tests to be built again as a plain program, with tests/threads/runner.c. */
#pragma once

#include <stdbool.h>
#include <string.h>

struct plain_test {
    const char *name;
    void (*run)(void); /* NULL for a suite, whose `init` and `fini` go round every test */
    void (*init)(void), (*fini)(void);
    double timeout;
};

void plain_register(struct plain_test test);
void plain_check(bool holds, const char *condition, const char *file, int line);

#define TestSuite(suite, ...)                                                                      \
    __attribute__((constructor)) static void register_##suite(void)                                \
    {                                                                                              \
        plain_register((struct plain_test){.name = #suite, __VA_ARGS__});                          \
    }

#define Test(suite, test, ...)                                                                     \
    static void suite##_##test(void);                                                              \
    TestSuite(suite##_##test, .run = suite##_##test, __VA_ARGS__) static void suite##_##test(void)

#define cr_assert(condition, ...) plain_check((condition), #condition, __FILE__, __LINE__)
#define cr_assert_not(condition, ...) cr_assert(!(condition))
#define cr_assert_null(pointer, ...) cr_assert(!(pointer))
#define cr_assert_not_null(pointer, ...) cr_assert(pointer)
#define cr_assert_eq(a, b, ...) cr_assert((a) == (b))
#define cr_assert_str_eq(a, b, ...) cr_assert(strcmp(a, b) == 0)
