/* Compiling this checks cuda/driver.h against the toolkit's own cuda.h. */
#include <cuda.h>

#define _Static_assert static_assert
#include "cuda/driver.h"

#define SAME_ERROR(name, value) static_assert(CUDA_ERROR_##name == (value), #name);
#define SAME_CONSTANT(name, value) static_assert(CU_##name == (value), #name);
DRIVER_ERRORS(SAME_ERROR)
DRIVER_CONSTANTS(SAME_CONSTANT)

constexpr bool same_text(const char *a, const char *b)
{
    return *a == *b && (!*a || same_text(a + 1, b + 1));
}

constexpr bool all_true()
{
    return true;
}

template <typename... Rest> constexpr bool all_true(bool first, Rest... rest)
{
    return first && all_true(rest...);
}

/* It does not compile unless there are as many parameters. */
template <typename... Ours, typename... Theirs>
constexpr bool same_sizes(int (*)(Ours...), CUresult (*)(Theirs...))
{
    return all_true(sizeof(Ours) == sizeof(Theirs)...);
}

/* If cuda.h renames a call, then we have named an older one, with other parameters. */
#define SPELLING(name) #name
#define SAME_CALL(name, parameters)                                                                \
    static_assert(same_text(#name, SPELLING(name)), #name);                                        \
    static_assert(same_sizes((int(*) parameters) nullptr, (decltype(&name))nullptr), #name);
DRIVER_CALLS(SAME_CALL)
