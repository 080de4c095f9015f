#include "collectors/drivers/mlx5_queues.h"

#include <fmt/core.h>

#include "collectors/base/files.h"
#include "collectors/base/text.h"
#include "collectors/host/host.h"
#include "collectors/procfs/process.h"

namespace verbscope {
namespace {

constexpr uint64_t kSendBlockBytes = 64;
constexpr uint64_t kCommandsPerQp = 5;

// What the two fields read when the QP has no receive queue. A real one has at least 64 bytes.
constexpr uint64_t kNoReceiveQueue = 16;

}  // namespace

class QueueReader::Session {
 public:
  explicit Session(const QueueRequest& request)
      : request_(request), budget_(request.budget), commands_left_(request.commands) {}

  Result<void> relist(const char* kind, std::vector<Queue>& queues) const {
    const auto entries = list_folder(request_.folder + kind);
    if (!entries) return fail(entries.error());
    std::vector<Queue> now;
    now.reserve(entries->size());
    for (const auto& entry : *entries) {
      const auto number = static_cast<uint32_t>(parse_number(entry.name, 16).value_or(0));
      const auto known = std::ranges::lower_bound(queues, entry.inode, {}, &Queue::inode);
      const bool same = known != queues.end() && known->inode == entry.inode && known->number == number;
      now.push_back(same ? *known : Queue{.inode = entry.inode, .number = number});
    }
    std::ranges::sort(now, {}, &Queue::inode);
    queues = std::move(now);
    return {};
  }

  // False if something is still to be asked.
  bool fill(const char* kind, Queue& queue) {
    const auto wanted = [&] {
      return request_.everything || queue.pid == 0 || request_.processes.contains(queue.pid);
    };
    if (queue.thread != 0 && (queue.size != 0 || queue.kernel || !wanted())) return true;
    if (commands_left_ < kCommandsPerQp || budget_.spent()) return false;

    const std::string folder = fmt::format("{}{}/{:#x}/", request_.folder, kind, queue.number);
    if (queue.thread == 0) {
      // A failed query reads as 0, and is not repeated: a sick firmware is best left alone.
      queue.thread = static_cast<Pid>(field(folder + "pid"));
      queue.kernel = queue.thread == 0;
      queue.pid = queue.kernel ? 0 : process_of(queue.thread);
      queue.thread = std::max<Pid>(queue.thread, 1);
    }
    if (queue.kernel || !wanted()) return true;
    queue.size = std::string_view(kind) == "/CQs" ? field(folder + "num_cqes") : qp_bytes(folder);
    queue.kernel = queue.size == 0;
    return true;
  }

 private:
  std::string ask(const std::string& path) {
    --commands_left_;
    return read_attribute(path).value_or("");
  }

  uint64_t field(const std::string& path) { return parse_number(ask(path), 16).value_or(0); }

  Pid process_of(Pid thread) {
    const auto [known, is_new] = processes_.try_emplace(thread);
    if (is_new) known->second = read_thread_group(request_.procfs, thread).value_or(0);
    return known->second;
  }

  // 0 for a QP that is not a process's.
  uint64_t qp_bytes(const std::string& folder) {
    const uint64_t send = kSendBlockBytes * field(folder + "num_send");
    const uint64_t receive = field(folder + "num_recv") * field(folder + "rcv_wqe_sz");
    if (receive == 0) return 0;
    // The kernel makes its UMR QP in the first process that registers memory, and so under that pid.
    if (receive == kNoReceiveQueue && ask(folder + "transport") == "REG_UMR") return 0;
    const uint64_t page = page_bytes();
    return divide_up(send + (receive == kNoReceiveQueue ? 0 : receive), page) * page;
  }

  const QueueRequest& request_;
  Budget budget_;
  uint64_t commands_left_;
  std::map<Pid, Pid> processes_;
};

Result<QueueReading> QueueReader::read(const QueueRequest& request) {
  const bool relist = listed_at_ != request.turnover;
  if (!relist && last_.complete && asked_for_ == request.processes) return last_;
  Session session(request);
  if (relist) {
    auto listed = session.relist("/QPs", qps_);
    if (listed && request.everything) listed = session.relist("/CQs", cqs_);
    if (!listed) return fail(listed.error());
  }
  listed_at_ = request.turnover;
  asked_for_ = request.processes;

  last_ = {.complete = true};
  std::map<Pid, QueueGroup> groups;
  const auto group_of = [&](const Queue& queue) -> QueueGroup& {
    const auto pid = queue.pid == 0 ? std::nullopt : std::optional(queue.pid);
    return groups.try_emplace(queue.thread, QueueGroup{.thread = queue.thread, .pid = pid, .qp_bytes = 0})
        .first->second;
  };
  for (Queue& cq : cqs_) {
    last_.complete &= session.fill("/CQs", cq);
    if (cq.size != 0) ++group_of(cq).cq_depths[cq.size - 1];
  }
  for (Queue& qp : qps_) {
    last_.complete &= session.fill("/QPs", qp);
    if (qp.thread == 0 || qp.kernel) continue;
    QueueGroup& group = group_of(qp);
    ++group.qps;
    group.qp_bytes = plus(group.qp_bytes, qp.size == 0 ? std::nullopt : Count(qp.size));
  }
  for (auto& [thread, group] : groups) last_.groups.push_back(std::move(group));
  return last_;
}

}  // namespace verbscope
