#include "agent/fleet/slurm_names.h"

#include <fmt/format.h>

#include "base/hostlist.h"
#include "base/text.h"

namespace verbscope {
namespace {

bool is_all_digits(std::string_view text) { return consists_of(text, "0123456789"); }

Result<WantedJob> parse_wanted_job(std::string_view text) {
  const auto refuse = [&] {
    return fail(ErrorKind::Malformed,
                fmt::format("\"{}\" is no job; write an id such as 4200, 101_1 or 101_[1-3], or a job's name",
                            printable(text.substr(0, 60))));
  };
  // Slurm's commands take quotes for their own syntax.
  if (text.size() > 1024 || printable(text) != text || text.find_first_of("\"'\\") != std::string_view::npos)
    return refuse();
  WantedJob wanted{std::string(text), {}, {}};
  const std::string_view job = text.substr(0, text.find('.'));  // Less any step.
  const std::string_view id = leading_id(job);
  const std::string_view part = job.substr(std::min(id.size() + 1, job.size()));
  const bool has_ranges = job.substr(id.size()).starts_with("_[");
  if (is_sluid(job)) wanted.id = job;
  if (!is_all_digits(id) || !(job == id || is_all_digits(part) || has_ranges)) return wanted;

  const Count number = parse_number(id);
  if (!number || *number == 0 || *number > INT32_MAX) return refuse();
  wanted.id = std::to_string(*number);
  if (job == id) return wanted;
  // squeue shows an array's limit on running tasks as in "101_[1-9%2]".
  const size_t limit = part.find('%');
  const auto parts = expand_hostlist(
      limit == std::string_view::npos ? std::string(part) : std::string(part.substr(0, limit)) + "]");
  if (!parts) return refuse();
  for (const std::string& each : *parts) {
    const Count index = parse_number(each);
    if (!index || *index > INT32_MAX) return refuse();
    wanted.parts.insert(fmt::format("{}{}{}", wanted.id, job[id.size()], *index));
  }
  return wanted;
}

}  // namespace

bool is_sluid(std::string_view text) {
  return text.size() == 14 && text[0] == 's' &&
         consists_of(text.substr(1), "0123456789ABCDEFGHJKMNPQRSTVWXYZ");
}

Result<std::vector<WantedJob>> parse_wanted_jobs(std::string_view list) {
  constexpr size_t kMostWanted = 1000;
  std::vector<WantedJob> jobs;
  while (!list.empty()) {
    size_t end = 0;
    for (bool in_brackets = false; end < list.size() && (in_brackets || list[end] != ','); ++end)
      in_brackets = list[end] == '[' || (in_brackets && list[end] != ']');
    const std::string_view text = trim(list.substr(0, end));
    list.remove_prefix(std::min(end + 1, list.size()));
    if (text.empty()) continue;
    auto job = parse_wanted_job(text);
    if (!job) return fail(job.error());
    jobs.push_back(std::move(*job));
    if (jobs.size() > kMostWanted)
      return fail(ErrorKind::Malformed, fmt::format("name at most {} jobs at a time", kMostWanted));
  }
  if (jobs.empty()) return fail(ErrorKind::Malformed, "write a job's id, such as 4200, or its name");
  return jobs;
}

}  // namespace verbscope
