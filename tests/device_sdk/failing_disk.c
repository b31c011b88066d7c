/* Preloaded into a test's process, this fails the calls that change files, from a chosen one on. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <unistd.h>

int calls_left = -1; /* that still succeed; negative for all */
int fault = 0;       /* an errno, or 0 to kill the process */
int faults = 0;      /* how many calls have failed */

static int fails(int needs_space) {
    if (calls_left < 0) return 0;
    if (calls_left > 0) return calls_left--, 0;
    if (!fault) raise(SIGKILL);
    faults++;
    if (fault == ENOSPC && !needs_space) return 0;
    errno = fault;
    return 1;
}

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))
#define WRAP(type, name, needs_space, parameters, arguments) \
    type name parameters { return fails(needs_space) ? -1 : REAL(name) arguments; }

WRAP(ssize_t, write, 1, (int fd, const void *data, size_t size), (fd, data, size))
WRAP(ssize_t, pwrite, 1, (int fd, const void *data, size_t size, off_t at), (fd, data, size, at))
WRAP(ssize_t, pwrite64, 1, (int fd, const void *data, size_t size, off64_t at), (fd, data, size, at))
WRAP(int, mkdir, 1, (const char *path, mode_t mode), (path, mode))
WRAP(int, ftruncate64, 0, (int fd, off64_t size), (fd, size))
WRAP(int, unlink, 0, (const char *path), (path))

/* The system's cache outlives a killed process, so a sync that succeeds need not wait for the disk. */
int fsync(int fd) { return -fails(1); }
int fdatasync(int fd) { return -fails(1); }

#define WRAP_OPEN(name)                                                    \
    int name(const char *path, int flags, ...) {                           \
        va_list rest;                                                      \
        va_start(rest, flags);                                             \
        mode_t mode = flags & O_CREAT ? va_arg(rest, mode_t) : 0;          \
        va_end(rest);                                                      \
        if (flags & O_ACCMODE && fails(access(path, F_OK) != 0)) return -1; \
        return REAL(name)(path, flags, mode);                              \
    }

WRAP_OPEN(open)
WRAP_OPEN(open64)
