// hog: the lab's verbs workload. plan.c has its usage.
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

#include "holder.h"
#include "plan.h"

typedef struct {
  Plan plan;
  Holder holder;
  double lap_seconds;
  sigset_t wake;
} Hog;

static void report(const Hog* hog) {
  const Holder* holder = &hog->holder;
  const bool failed = holder->failed_call != NULL;
  printf(
      "{\"pid\":%d,\"contexts\":%ld,\"qps\":%ld,\"mrs\":%ld,\"seconds\":%f,"
      "\"refusals\":%ld,\"failed\":\"%s\",\"errno\":\"%s\"}\n",
      getpid(), holder->contexts, holder->qps, holder->mrs, hog->lap_seconds, holder->refusals,
      failed ? holder->failed_call : "", failed ? strerrorname_np(holder->error) : "");
  (void)fflush(stdout);
}

static void* create(void* argument) {
  Hog* hog = argument;
  if (hog->plan.held_file && open(hog->plan.held_file, O_RDWR | O_CLOEXEC) < 0) refused(&hog->holder, "open");
  if (hog->plan.profiled) add_perf_ring(&hog->holder);
  for (int i = 0; i < hog->plan.load_count && !hog->holder.failed_call; i++) {
    add_load(&hog->holder, &hog->plan.loads[i]);
  }
  return NULL;
}

static void create_in_thread(Hog* hog) {
  pthread_t thread = 0;
  if (pthread_create(&thread, NULL, create, hog) == 0) {
    pthread_join(thread, NULL);
  } else {
    refused(&hog->holder, "pthread_create");
  }
}

static double now_seconds(void) {
  struct timespec now = {0};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static void time_laps(Hog* hog) {
  const double start = now_seconds();
  repeat(cycle_qp, &hog->holder, hog->plan.laps);
  hog->lap_seconds = now_seconds() - start;
}

static Step* growth_step(char kind) {
  if (kind == 'c') return add_context;
  return kind == 'q' ? add_qp : add_mr;
}

static void multiply(Hog* hog) {
  for (long count = 1; count < hog->plan.processes; count++) {
    const pid_t child = fork();
    if (child < 0) refused(&hog->holder, "fork");
    if (child <= 0) return;
  }
}

// Everything after the creation. Returns the exit status.
static int carry_on(Hog* hog) {
  const Plan* plan = &hog->plan;
  Holder* holder = &hog->holder;
  for (long done = 0; done < plan->retries && holder->failed_step; done++) holder->failed_step(holder);
  if (plan->laps && !holder->failed_call) time_laps(hog);
  if (plan->forks && fork() == 0) return pause();
  report(hog);

  if (plan->grow) {
    sigwaitinfo(&hog->wake, NULL);
    repeat(growth_step(plan->grow), holder, LONG_MAX);
    report(hog);
  }
  while (plan->churns && !holder->failed_call && cycle_context(holder)) cycle_qp(holder);
  while (!plan->leaves) pause();
  return holder->failed_call != NULL;
}

// Joining the main thread would return while it still has its descriptors. It loses its root folder after
// them.
static void* outlive_main_thread(void* hog) {
  while (access("/proc/self/root", F_OK) == 0) usleep(1000);
  _exit(carry_on(hog));
}

static void leave_main_thread(Hog* hog) {
  pthread_t thread = 0;
  if (pthread_create(&thread, NULL, outlive_main_thread, hog) == 0) pthread_exit(NULL);
  refused(&hog->holder, "pthread_create");
}

int main(int argc, char** argv) {
  static Hog hog;  // It may outlive this thread.
  const Plan* plan = &hog.plan;
  if (!parse_plan(argc, argv, &hog.plan)) return 2;
  sigemptyset(&hog.wake);
  sigaddset(&hog.wake, SIGUSR1);
  pthread_sigmask(SIG_BLOCK, &hog.wake, NULL);
  if (plan->name) prctl(PR_SET_NAME, plan->name);
  if (plan->old_abi) use_old_abi();

  hog.holder.devices = ibv_get_device_list(NULL);
  multiply(&hog);
  if (plan->in_thread) {
    create_in_thread(&hog);
  } else {
    create(&hog);
  }
  if (plan->leaderless) leave_main_thread(&hog);
  return carry_on(&hog);
}
