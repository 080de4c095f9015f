// Starts one rank after another, each of which opens a device and makes five QPs. When a rank is refused, all
// are killed, as mpirun and `srun -K` do, and it exits with 1.
// usage: ranks DEVICE COUNT
#include <infiniband/verbs.h>
#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

static bool set_up_rank(struct ibv_device* device) {
  struct ibv_context* context = ibv_open_device(device);
  struct ibv_pd* pd = context ? ibv_alloc_pd(context) : NULL;
  struct ibv_cq* cq = pd ? ibv_create_cq(context, 16, NULL, NULL, 0) : NULL;
  if (!cq) return false;
  struct ibv_qp_init_attr shape = {
      .send_cq = cq, .recv_cq = cq, .qp_type = IBV_QPT_RC, .cap = {16, 16, 1, 1, 0}};
  int qps = 0;
  while (qps < 5 && ibv_create_qp(pd, &shape)) qps++;
  return qps == 5;
}

int main(int argc, char** argv) {
  struct ibv_device** list = argc == 3 ? ibv_get_device_list(NULL) : NULL;
  for (; list && *list; list++) {
    if (strcmp(ibv_get_device_name(*list), argv[1]) == 0) break;
  }
  int answers[2];
  if (!list || !*list || pipe(answers) != 0) return 2;

  bool is_up = true;
  for (int left = atoi(argv[2]); is_up && left > 0; left--) {
    if (fork() == 0) {
      prctl(PR_SET_PDEATHSIG, SIGKILL);
      is_up = set_up_rank(*list);
      if (write(answers[1], &is_up, sizeof is_up) > 0) pause();
      return 1;
    }
    if (read(answers[0], &is_up, sizeof is_up) <= 0) return 2;
  }
  return is_up ? 0 : 1;
}
