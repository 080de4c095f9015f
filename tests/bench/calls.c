// Times the calls that the agent's BPF programs could slow. Prints JSON: the seconds that one of each takes.
// usage: calls DEVICE
#include <fcntl.h>
#include <infiniband/verbs.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

// The host is shared, and whatever disturbs a batch only lengthens it. So the shortest of many counts.
enum { kBatches = 30, kPageBytes = 4096 };

static int null_file;
static struct ibv_pd* pd;
static struct ibv_cq* cq;

static bool call_getppid(void) { return syscall(SYS_getppid) > 0; }
static bool call_write(void) { return write(null_file, "", 1) == 1; }
static bool call_ioctl(void) { return ioctl(null_file, FIOCLEX) == 0; }
static bool call_open(void) { return close(open("/dev/null", O_RDONLY | O_CLOEXEC)) == 0; }

static bool call_mmap(void) {
  return munmap(mmap(NULL, kPageBytes, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), kPageBytes) == 0;
}

static bool call_create_qp(void) {
  struct ibv_qp_init_attr shape = {
      .send_cq = cq,
      .recv_cq = cq,
      .qp_type = IBV_QPT_RC,
      .cap = {.max_send_wr = 16, .max_recv_wr = 16, .max_send_sge = 1, .max_recv_sge = 1}};
  struct ibv_qp* qp = ibv_create_qp(pd, &shape);
  return qp && ibv_destroy_qp(qp) == 0;
}

typedef struct {
  const char* name;
  bool (*call)(void);
  int laps;  // A batch takes about a millisecond under emulation.
} Work;

static const Work kWork[] = {{"getppid", call_getppid, 1000}, {"write", call_write, 500},
                             {"ioctl", call_ioctl, 500},      {"open", call_open, 50},
                             {"mmap", call_mmap, 50},         {"qp", call_create_qp, 4}};
enum { kKinds = sizeof kWork / sizeof *kWork };

static double now_seconds(void) {
  struct timespec now = {0};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static bool open_device(const char* name) {
  struct ibv_device** list = ibv_get_device_list(NULL);
  while (list && *list && strcmp(ibv_get_device_name(*list), name) != 0) list++;
  struct ibv_context* context = list && *list ? ibv_open_device(*list) : NULL;
  return context && (pd = ibv_alloc_pd(context)) && (cq = ibv_create_cq(context, 16, NULL, NULL, 0));
}

static int fail(const char* what) {
  perror(what);
  return 1;
}

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  if (!open_device(argv[1])) return fail(argv[1]);
  null_file = open("/dev/null", O_WRONLY | O_CLOEXEC);

  // The kinds take turns, so that a slow moment of the host does not fall on one of them alone.
  double best[kKinds] = {0};
  for (int batch = 0; batch < kBatches; batch++) {
    for (int kind = 0; kind < kKinds; kind++) {
      const Work* work = &kWork[kind];
      const double start = now_seconds();
      for (int lap = 0; lap < work->laps; lap++) {
        if (!work->call()) return fail(work->name);
      }
      const double each = (now_seconds() - start) / work->laps;
      if (batch == 0 || each < best[kind]) best[kind] = each;
    }
  }
  for (int kind = 0; kind < kKinds; kind++)
    printf("%c\"%s\":%g", kind ? ',' : '{', kWork[kind].name, best[kind]);
  puts("}");
  return 0;
}
