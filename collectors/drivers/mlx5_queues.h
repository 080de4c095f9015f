// The creator and size of each mlx5 queue, from debugfs. Every file read there is a firmware command.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "collectors/base/clock.h"
#include "collectors/base/fingerprint.h"
#include "collectors/snapshot/snapshot.h"

namespace verbscope {

struct QueueRequest {
  std::string folder;  // The function's, in debugfs's mlx5/.
  std::string procfs;
  bool everything = false;  // All QPs and CQs, where netlink gives neither.
  std::set<Pid> processes;  // Else only these processes' QPs are sized.
  Fingerprint turnover;     // Changes when a queue is created or destroyed.
  uint64_t commands = 0;
  Duration budget{};
};

struct QueueReading {
  std::vector<QueueGroup> groups;
  bool complete = false;
};

// A queue's size never changes, so each is asked for once. What a budget leaves over comes next time.
class QueueReader {
 public:
  Result<QueueReading> read(const QueueRequest& request);

 private:
  class Session;

  struct Queue {
    uint64_t inode = 0;  // Numbers are reused; inodes are not.
    uint32_t number = 0;
    Pid thread = 0;  // 0 until asked.
    Pid pid = 0;     // 0 if the thread had exited by then.
    bool kernel = false;
    uint64_t size = 0;  // A QP's bytes or a CQ's depth; 0 until asked.
  };

  std::vector<Queue> qps_;  // Both sorted by inode.
  std::vector<Queue> cqs_;
  std::optional<Fingerprint> listed_at_;
  std::set<Pid> asked_for_;
  QueueReading last_;
};

}  // namespace verbscope
