// A profiler's ring buffer: pinned memory that has nothing to do with RDMA, and that only a mapping shows.
#include <linux/perf_event.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "holder.h"

enum { kRingBytes = 4 << 20 };

bool add_perf_ring(Holder* holder) {
  struct perf_event_attr event = {
      .type = PERF_TYPE_SOFTWARE, .size = sizeof event, .config = PERF_COUNT_SW_DUMMY, .exclude_kernel = 1};
  // It is of a CPU, which takes root. For an event of a process the kernel patches its scheduler, and again a
  // second after the process has gone, which can crash a guest of QEMU 7.2 that has two CPUs.
  const int any_process = -1;
  const int first_cpu = 0;
  const int file = (int)syscall(SYS_perf_event_open, &event, any_process, first_cpu, -1, 0);
  if (file < 0) return refused(holder, "perf_event_open");
  const size_t header_bytes = (size_t)getpagesize();
  const void* ring = mmap(NULL, header_bytes + kRingBytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  if (ring == MAP_FAILED) refused(holder, "mmap");
  close(file);
  return ring != MAP_FAILED;
}
