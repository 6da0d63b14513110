/* Preloaded into a server, makes each of its syncs take ADDED_MICROSECONDS longer, as on a network disk. */

#include <sys/syscall.h>
#include <unistd.h>

int fsync(int file) {
    usleep(ADDED_MICROSECONDS);
    return syscall(SYS_fsync, file);
}

int fdatasync(int file) {
    usleep(ADDED_MICROSECONDS);
    return syscall(SYS_fdatasync, file);
}
