// A scene whose processes also make queues through DEVX on mlx5_0, as UCX and NCCL do.
#pragma once

#include "tests/unit/support/scene.h"

namespace verbscope {

inline const std::string kMlx5 = "mlx5_0";

// What one context makes through DEVX.
struct DevxLoad {
  uint32_t qps = 0;
  uint64_t qp_bytes = 32 * kPage;
  uint32_t cqs = 0;
  uint64_t cq_depth = 4095;
  uint32_t srqs = 0;
  uint64_t srq_bytes = 16 * kPage;
  uint64_t uars = 0;
};

std::string slurm_cgroup(int job);

// At first only the totals show those queues. The other steps add or take away evidence, and come last.
class DevxScene : public Scene {
 public:
  DevxScene();

  // One context.
  void start(Pid pid, const Load& verbs, const DevxLoad& devx = {});
  // The ranks are named "rank", and have the pids from 100 times the job's id on.
  void start_job(int job, uint32_t ranks, const Load& verbs, const DevxLoad& devx = {});

  void see_by(QueueSource source);
  void list_in_debugfs();
  void lose_debugfs();

  Device& mlx5() { return device(kMlx5); }
  Mlx5Firmware& firmware() { return mlx5().firmware.value(); }

 private:
  struct Made {
    SeenQueues queues;
    uint64_t uars = 0;
    QueueGroup listed;
  };

  std::map<uint32_t, Made> contexts_;
};

}  // namespace verbscope
