#include "model/device_use.h"

namespace verbscope {
namespace {

bool is_at_work(const Context& context) {
  const auto& held = context.held;
  return held[Resource::Qp] > 0 || held[Resource::Cq] > 0 || held[Resource::Mr] > 0 ||
         (context.queues && context.queues->devx_cqs > 0);
}

}  // namespace

bool is_in_use(const Device& device) {
  const Totals& now = device.now;
  if (now.hardware_contexts > 0U) return true;
  const std::vector<Context>& contexts = device.inventory.contexts;
  if (contexts.empty()) return now.tracked[Resource::Context].value_or(now.descriptors.value_or(0)) > 0;
  return std::ranges::any_of(contexts, is_at_work);
}

std::vector<Pid> pids_using(const Device& device) {
  std::vector<Pid> pids;
  for (const Context& context : device.inventory.contexts) {
    if (context.pid && is_at_work(context) && (pids.empty() || pids.back() != context.pid))
      pids.push_back(*context.pid);
  }
  return pids;
}

}  // namespace verbscope
