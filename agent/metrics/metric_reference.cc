// Prints docs/metrics.md.
#include <fmt/core.h>

#include "agent/metrics/catalogue.h"
#include "analysis/usage/owner.h"
#include "base/text.h"

namespace {

constexpr const char* kIntroduction = R"(# Metrics
<!-- Generated from agent/metrics/catalogue.h: build/metric-reference > docs/metrics.md -->

A figure that could not be read has no series, and `verbscope_collector_problems` gives the cause. An owner has no
series for a figure that is zero. [How the figures are known](development/figures.md) has the method behind each, and
[Terms and limits](limits.md) explains terms such as UAR and BAR. DEVX is mlx5's interface for making queues
directly in the firmware, which UCX uses.

- `resource` is one of {}.
- `wall` names a limit. An owner's own limits are `cgroup_handles`, `cgroup_objects`, `memlock`, `open_files` and
  `map_count`. A failure may also have `uar`, `device` or `memory`.
- `cause` is [the cause of a failure](failures.md#causes), except in `verbscope_collector_problems`. There it is one of {}.
- OWNER stands for the labels that name a job, pod, service or program. A series has those that apply of {}.
- `scope` is `process`, `kernel`, `unknown`, or `other` for the small owners beyond `owners.max`, which are added up. For each
  device and resource, the owners add up to the device. A kernel module such as `nvme_rdma` has its name in `comm`.
- `batch_job_id` is the job of [a scheduler other than Slurm](limits.md#batch-jobs).

| Metric | Type | Labels | Meaning |
|---|---|---|---|
)";

template <class Names, class Project = std::identity>
std::string code_list(const Names& names, std::string_view separator, Project project = {}) {
  std::string text;
  for (const auto& name : names) {
    const std::string_view word = project(name);
    text += text.empty() ? "" : separator;
    text += word == "OWNER" ? std::string(word) : fmt::format("`{}`", word);
  }
  return text;
}

}  // namespace

int main() {
  using namespace verbscope;
  fmt::print(fmt::runtime(kIntroduction),
             code_list(kResources, ", ", [](Resource resource) { return name_of(resource); }),
             code_list(kErrorKindNames, ", "), code_list(kOwnerLabels, ", "));
  for (const Metric& metric : kCatalogue) {
    fmt::print("| `{}{}` | {} | {} | {} |\n", kMetricPrefix, metric.name,
               metric.is_counter() ? "counter" : "gauge", code_list(split(metric.labels, ' '), " "),
               metric.help);
  }
}
