#include "tui/rescue.h"

#include <signal.h>
#include <string.h>
#include <termios.h>
#include <unistd.h>

#include "engine/base/buffer.h"

static const int crashes[] = {SIGSEGV, SIGBUS, SIGABRT, SIGFPE, SIGILL, SIGQUIT};

static struct {
    struct termios modes;
    const char *codes;
    struct sigaction before[COUNT_OF(crashes)];
} rescue;

static void restore_and_die(int signal_number)
{
    tcsetattr(STDIN_FILENO, TCSANOW, &rescue.modes);
    ssize_t written = write(STDOUT_FILENO, rescue.codes, strlen(rescue.codes));
    (void)written;
    rescue_disarm();
    raise(signal_number);
}

void rescue_arm(const char *codes)
{
    rescue.codes = codes;
    tcgetattr(STDIN_FILENO, &rescue.modes);
    for (size_t i = 0; i < COUNT_OF(crashes); i++)
        sigaction(crashes[i], &(struct sigaction){.sa_handler = restore_and_die},
                  &rescue.before[i]);
}

void rescue_disarm(void)
{
    for (size_t i = 0; i < COUNT_OF(crashes); i++)
        sigaction(crashes[i], &rescue.before[i], NULL);
}
