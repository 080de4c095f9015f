#include "analysis/usage/batch_jobs.h"

#include "base/text.h"

namespace verbscope {
namespace {

constexpr std::string_view kIdMark = "{id}";

struct Scheduler {
  Launcher launcher;
  std::string_view pattern;
};

// docs/development/figures.md says what each rests on.
// clang-format off
constexpr auto kSchedulers = std::to_array<Scheduler>({
  {Launcher::Pbs,        "*.service/jobid/{id}"},             // OpenPBS from 20 on: 4464[7].head
  {Launcher::Pbs,        "pbspro.slice/pbspro-{id}.slice"},   // 19, which escapes the id as systemd does
  {Launcher::Pbs,        "pbspro/{id}"},                      // 18
  {Launcher::Pbs,        "pbs_jobs.service/jobs/{id}.*"},     // PBS Professional on cgroup v2
  {Launcher::Pbs,        "pbs_jobs.service/jobs/{id}"},
  {Launcher::Torque,     "torque/{id}"},
  {Launcher::Lsf,        "lsf/*/job.{id}.*"},                 // 19[3]
  {Launcher::Flux,       "imp-shell-*-{id}.service"},         // fpUt87KFAo
  {Launcher::Flux,       "shell-*-{id}.service"},             // A job of the instance's owner
  {Launcher::GridEngine, "*-jobs.slice/*-jobs-{id}.slice"},   // Open Cluster Scheduler: a parallel job
  {Launcher::GridEngine, "*-jobs.slice/*.{id}.scope"},
  {Launcher::GridEngine, "sge/{id}"},                         // Son of Grid Engine: 1234.1
  {Launcher::GridEngine, "sge-{id}.scope"},
  {Launcher::GridEngine, "sge-{id}.service"},
  {Launcher::GridEngine, "UGE/{id}"},                         // Univa's and Altair's
  {Launcher::GridEngine, "AGE/{id}"},
  {Launcher::Condor,     "*condor*/*_slot{id}@*"},            // The slot, after the path of its execute folder
});
// clang-format on

// Only `*` is special, since the brackets of an array job are part of its name.
bool matches(std::string_view pattern, std::string_view text) {
  const size_t star = pattern.find('*');
  if (star == std::string_view::npos) return pattern == text;
  if (!text.starts_with(pattern.substr(0, star))) return false;
  text.remove_prefix(star);
  pattern.remove_prefix(star + 1);
  while (contains(pattern, "*")) {
    const std::string_view piece = take_until(pattern, '*');
    const size_t at = text.find(piece);
    if (at == std::string_view::npos) return false;
    text.remove_prefix(at + piece.size());
  }
  return text.ends_with(pattern);
}

std::optional<std::string_view> id_in_part(std::string_view pattern, std::string_view part) {
  const size_t mark = pattern.find(kIdMark);
  if (!part.starts_with(pattern.substr(0, std::min(mark, pattern.find('*'))))) return std::nullopt;
  size_t start = 0;
  while (start < part.size() && !matches(pattern.substr(0, mark), part.substr(0, start))) ++start;
  for (size_t end = start + 1; end <= part.size(); ++end) {
    if (matches(pattern.substr(mark + kIdMark.size()), part.substr(end)))
      return part.substr(start, end - start);
  }
  return std::nullopt;
}

// Where the pattern matches the path from its part `first` on.
std::optional<std::string_view> id_in_path(std::string_view pattern,
                                           const std::vector<std::string_view>& parts, size_t first) {
  std::optional<std::string_view> id;
  for (size_t index = first; !pattern.empty(); ++index) {
    const std::string_view wanted = take_until(pattern, '/');
    if (index == parts.size()) return std::nullopt;
    const bool has_id = contains(wanted, kIdMark);
    if (has_id) id = id_in_part(wanted, parts[index]);
    if (has_id ? !id : !matches(wanted, parts[index])) return std::nullopt;
  }
  return id;
}

bool looks_like_id(std::string_view id, Launcher launcher) {
  constexpr std::string_view kBase58 = "123456789ABCDEFGHJKLMNPQRSTUVWXYZabcdefghijkmnopqrstuvwxyz";
  if (launcher == Launcher::Flux)
    return id.size() > 1 && id.front() == 'f' && id.find_first_not_of(kBase58) == std::string_view::npos;
  return id.front() >= '0' && id.front() <= '9';
}

// PBS's hook adds ".orphan" to the cgroup of a job that it has lost, whose processes are the job's still.
std::string as_scheduler_prints_it(std::string_view id) {
  if (id.ends_with(".orphan")) id.remove_suffix(std::string_view(".orphan").size());
  std::string text;
  while (!id.empty()) {
    const Count code =
        id.starts_with("\\x") && id.size() >= 4 ? parse_number(id.substr(2, 2), 16) : std::nullopt;
    const bool is_escape = code > uint64_t{' '} && code < 0x7fU;
    text += is_escape ? static_cast<char>(*code) : id.front();
    id.remove_prefix(is_escape ? 4 : 1);
  }
  return text;
}

// "4464[7].head.example" is 4464, 7 and head.example.
struct IdParts {
  std::string_view number;
  std::string_view index;
  std::string_view rest;
};

IdParts parts_of_id(std::string_view id) {
  std::string_view first = take_until(id, '.');
  const std::string_view number = take_until(first, '[');
  return {number, take_until(first, ']'), id};
}

}  // namespace

std::optional<BatchJob> batch_job_in(std::string_view cgroup, std::span<const std::string> site_patterns) {
  const std::vector<std::string_view> parts = split(cgroup, '/');
  // The outermost match wins, as a job may make cgroups of any name within its own.
  for (size_t first = 0; first < parts.size(); ++first) {
    for (const std::string& pattern : site_patterns) {
      if (const auto id = id_in_path(pattern, parts, first)) return BatchJob{.id = std::string(*id)};
    }
    for (const auto& [launcher, pattern] : kSchedulers) {
      const auto id = id_in_path(pattern, parts, first);
      if (id && looks_like_id(*id, launcher))
        return BatchJob{(launcher == Launcher::Condor ? "slot" : "") + as_scheduler_prints_it(*id), launcher};
    }
  }
  return std::nullopt;
}

bool names_batch_job(std::string_view typed, std::string_view id) {
  // Flux prints the first letter of an id as U+0192 where it can.
  constexpr std::string_view kFluxLetter = "\u0192";
  if (typed.starts_with(kFluxLetter))
    return id.starts_with('f') && id.substr(1) == typed.substr(kFluxLetter.size());
  // A part that either lacks says nothing: the cgroups of some schedulers have no server, or no array index.
  const auto agree = [](std::string_view a, std::string_view b) {
    return a.empty() || b.empty() || a == b || a.starts_with(std::string(b) + ".") ||
           b.starts_with(std::string(a) + ".");
  };
  const IdParts wanted = parts_of_id(typed);
  const IdParts known = parts_of_id(id);
  return !known.number.empty() && wanted.number == known.number && agree(wanted.index, known.index) &&
         agree(wanted.rest, known.rest);
}

}  // namespace verbscope
