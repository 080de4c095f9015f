// libibverbs falls back to write() on a kernel that does not know its ioctl. This ioctl() takes the place of
// the C library's, and can answer as such a kernel does.
#include <errno.h>
#include <rdma/rdma_user_ioctl_cmds.h>
#include <stdarg.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "holder.h"

static bool hides_verbs_ioctl;

void use_old_abi(void) { hides_verbs_ioctl = true; }

int ioctl(int fd, unsigned long request, ...) {
  if (hides_verbs_ioctl && request == RDMA_VERBS_IOCTL) {
    errno = ENOTTY;
    return -1;
  }
  va_list rest;
  va_start(rest, request);
  void* argument = va_arg(rest, void*);
  va_end(rest);
  return (int)syscall(SYS_ioctl, fd, request, argument);
}
