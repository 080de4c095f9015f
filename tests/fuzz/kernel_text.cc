#include "agent/http/server.h"
#include "analysis/usage/batch_jobs.h"
#include "analysis/usage/owner.h"
#include "base/text.h"
#include "collectors/discovery/locate.h"
#include "collectors/host/cgroups.h"
#include "collectors/host/debug_switches.h"
#include "collectors/host/firmware_lines.h"
#include "collectors/host/kernel_log.h"
#include "collectors/ports/ports.h"
#include "collectors/procfs/descriptors.h"
#include "collectors/procfs/process.h"
#include "config/values.h"
#include "tests/fuzz/input.h"

namespace verbscope {
namespace {

// The line is a site's pattern, a space, and a cgroup.
void match_job_patterns(std::string_view line) {
  const auto pattern = parse_job_pattern(take_until(line, ' '));
  const auto job = batch_job_in(line, pattern ? std::vector{*pattern} : std::vector<std::string>());
  require(!job || !job->id.empty());
  if (job) names_batch_job(line, job->id);
}

}  // namespace
}  // namespace verbscope

void verbscope::fuzz(std::string_view input) {
  ProcessReading reading;
  parse_limits(input);
  parse_cgroups(input, reading.process);
  owner_of(reading.process, {});
  launcher_of(reading.process.cgroups);
  parse_rdma_quotas(input, input);
  require(printable(printable(input)) == printable(input));
  for (const auto line : split(input, '\n')) {
    parse_stat(line, reading);
    parse_map_line(line);
    parse_bar_sizes(line);
    parse_port_state(line);
    parse_port_rate(line);
    printing_module(line);
    accepts_gzip(line);
    parse_logged_refusal(line);
    is_foreign_memory(line);
    match_job_patterns(line);
    parse_firmware_line(line);
    require(!contains(resolve_cgroup("/a/b", line) + "/", "/../"));
    if (const auto record = parse_log_record(line)) module_of_line(record->text, {"mlx5_core"});
  }
}
