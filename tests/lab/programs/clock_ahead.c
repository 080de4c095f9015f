// A library for LD_PRELOAD that puts the time of day 30 s ahead. The other clocks stay as they are, as on a
// node whose time is set wrong.
#include <dlfcn.h>
#include <time.h>

enum { kSecondsAhead = 30 };

int clock_gettime(clockid_t clock, struct timespec* now) {
  static int (*next)(clockid_t, struct timespec*);
  if (next == NULL) next = dlsym(RTLD_NEXT, "clock_gettime");
  const int status = next(clock, now);
  if (status == 0 && (clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE))
    now->tv_sec += kSecondsAhead;
  return status;
}
