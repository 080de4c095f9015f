#include "store/history_file.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <filesystem>

#include "base/text.h"
#include "store/decoder.h"
#include "store/encoder.h"
#include "store/format.h"

namespace verbscope {

// A line of the file of job peaks that stands beside a history without times.
struct JobPeaksLine {
  std::string slurm_job_id;
  std::string batch_job_id;
  std::vector<JobPeak> peaks;
};

void for_each_field(Is<JobPeaksLine> auto& it, auto&& visit) {
  visit("slurm_job_id", it.slurm_job_id);
  visit("batch_job_id", it.batch_job_id);
  visit("peaks", it.peaks);
}

namespace {

std::string history_file_in(const std::string& folder) { return folder + "/failures.jsonl"; }
std::string damaged_file_in(const std::string& folder) { return history_file_in(folder) + ".damaged"; }
std::string lock_file_in(const std::string& folder) { return folder + "/recorder.lock"; }

// An entry whose keys were damaged would otherwise load as one made of defaults.
bool is_whole(const History& part) {
  const auto is_event = [](const Event& event) {
    return event.time > 0 && event.last_time >= event.time && !event.resource.empty();
  };
  const auto is_limit = [](const ObservedLimit& limit) { return limit.count > 0 && limit.time > 0; };
  const auto is_device_event = [](const DeviceEvent& event) {
    return event.last_time > 0 && !event.device.empty();
  };
  const bool has_entry = !part.events.empty() || !part.device_events.empty() || !part.limits.empty() ||
                         !part.workloads.empty() || part.cgroups_listed_at > 0 || part.watched ||
                         part.recorder;
  return has_entry && std::ranges::all_of(part.events, is_event) &&
         std::ranges::all_of(part.device_events, is_device_event) &&
         std::ranges::all_of(part.limits, is_limit);
}

// Damage can take a line's end with it, so an entry also ends where the next begins. JSON escapes the quotes
// within text, so no name can hold these characters.
std::string_view take_entry(std::string_view& line) {
  static const std::string kOpening = fmt::format("{{\"{}\":", kRecordFormatKey);
  const auto entry = line.substr(0, line.find(kOpening, 1));
  line.remove_prefix(entry.size());
  return entry;
}

void add_part(History& history, History part) {
  std::ranges::move(part.events, std::back_inserter(history.events));
  std::ranges::move(part.device_events, std::back_inserter(history.device_events));
  std::ranges::move(part.limits, std::back_inserter(history.limits));
  std::ranges::move(part.workloads, std::back_inserter(history.workloads));
  history.cgroups_listed_at = std::max(history.cgroups_listed_at, part.cgroups_listed_at);
  if (part.watched) history.watched = std::move(part.watched);
  if (part.recorder) history.recorder = std::move(part.recorder);
}

// A history without times gets a watch that ends where it begins, so that all of its past becomes a gap as
// soon as an agent goes on with it.
void discount_doubtful_times(StoredHistory& stored) {
  History& history = stored.history;
  if (history.watched) {
    if (stored.unreadable_lines > 0)
      history.watched->gaps.push_back({history.watched->since, history.watched->until, GapReason::Damaged});
    return;
  }
  if (history.events.empty() && !history.recorder && stored.unreadable_lines == 0) return;
  double start = history.recorder ? history.recorder->since : 0;
  if (!history.events.empty() && (start == 0 || history.events.front().time < start))
    start = history.events.front().time;
  history.watched = Watched{.since = start, .until = start};
}

// Returns the number of its lines that cannot be read.
uint64_t add_separate_job_peaks(History& history, const std::string& path) {
  const auto text = read_document(path, kMaxRecordBytes);
  if (!text) return text.error().kind == ErrorKind::Absent ? 0 : 1;
  uint64_t unreadable_lines = 0;
  for (std::string_view line : split(*text, '\n')) {
    if (auto job = decode_document<JobPeaksLine>({"verbscope_job_peaks", 1}, reader_of(line))) {
      history.workloads.push_back(
          {.owner = {.slurm_job_id = job->slurm_job_id, .batch_job_id = job->batch_job_id},
           .peaks = std::move(job->peaks)});
    } else {
      ++unreadable_lines;
    }
  }
  return unreadable_lines;
}

// The writer holds a lock on the first byte, which the kernel drops when the writer dies. It needs no room on
// the disk, and only one who may write the file can take it.
struct flock first_byte(short type) {
  return {.l_type = type, .l_whence = SEEK_SET, .l_start = 0, .l_len = 1};
}

bool is_claimed(const std::string& folder) {
  const auto file = open_file(lock_file_in(folder), O_NONBLOCK);
  struct flock lock = first_byte(F_RDLCK);
  return file && fcntl(file->get(), F_OFD_GETLK, &lock) == 0 && lock.l_type == F_WRLCK;
}

}  // namespace

std::string encode_history(const History& history) {
  std::string text;
  const auto add_line = [&text](const History& part) {
    encode_document({kRecordFormatKey, kRecordFormat}, part,
                    [&text](std::string_view piece) { text += piece; });
  };
  for (const ObservedLimit& limit : history.limits) add_line({.limits = {limit}});
  for (const Event& event : history.events) add_line({.events = {event}});
  for (const DeviceEvent& event : history.device_events) add_line({.device_events = {event}});
  for (const WorkloadHistory& workload : history.workloads) add_line({.workloads = {workload}});
  // Last, so that a text which is cut short claims to have watched nothing.
  const History last{.cgroups_listed_at = history.cgroups_listed_at,
                     .watched = history.watched,
                     .recorder = history.recorder};
  if (is_whole(last)) add_line(last);
  return text;
}

StoredHistory decode_history(std::string_view text) {
  // A file that is no history at all is given up on soon.
  constexpr uint64_t kMostUnreadable = 2000;
  StoredHistory stored;
  while (!text.empty() && stored.unreadable_lines < kMostUnreadable) {
    for (auto line = trim(take_until(text, '\n'));
         !line.empty() && stored.unreadable_lines < kMostUnreadable;) {
      std::string_view entry = take_entry(line);
      if (auto part = decode_document<History>({kRecordFormatKey, kRecordFormat}, reader_of(entry));
          part && is_whole(*part)) {
        add_part(stored.history, std::move(*part));
      } else {
        ++stored.unreadable_lines;
      }
    }
  }
  std::ranges::stable_sort(stored.history.events, {}, &Event::time);
  discount_doubtful_times(stored);
  return stored;
}

Result<StoredHistory> load_history(const std::string& folder, const std::string& peak_file) {
  const auto text = read_document(history_file_in(folder), kMaxRecordBytes);
  const std::string jobs_file = peak_file + ".jobs";
  const bool has_jobs_file = !peak_file.empty() && exists(jobs_file);
  if (!text && (text.error().kind != ErrorKind::Absent || !has_jobs_file)) return fail(text.error());
  StoredHistory stored = decode_history(text ? *text : std::string_view());
  stored.history.recorder.reset();
  if (has_jobs_file && stored.history.workloads.empty())
    stored.unreadable_lines += add_separate_job_peaks(stored.history, jobs_file);
  return stored;
}

std::vector<std::string> history_files_in(const std::string& folder) {
  return {history_file_in(folder), damaged_file_in(folder)};
}

HistoryWriter::HistoryWriter(std::string folder, Descriptor lock)
    : folder_(std::move(folder)), lock_(std::move(lock)), lock_inode_(inode_of(lock_file_in(folder_))) {}

Result<HistoryWriter> HistoryWriter::claim(const std::string& folder) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) return fail_errno(error.value(), "make", folder);
  if (is_claimed(folder)) return fail(ErrorKind::Denied, "another agent keeps its record in " + folder);
  // The file is made anew, because any reader of the old one could hold a lock that stands in the way.
  const std::string path = lock_file_in(folder);
  unlink(path.c_str());
  Descriptor lock(open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644));
  struct flock claim = first_byte(F_WRLCK);
  if (lock.get() < 0 || fcntl(lock.get(), F_OFD_SETLK, &claim) != 0) return fail_errno(errno, "write", path);
  return HistoryWriter(folder, std::move(lock));
}

bool HistoryWriter::still_has_claim() const { return inode_of(lock_file_in(folder_)) == lock_inode_; }

Result<std::string> HistoryWriter::set_aside() const {
  const std::string path = history_file_in(folder_);
  std::string aside = damaged_file_in(folder_);
  unlink(aside.c_str());
  if (link(path.c_str(), aside.c_str()) != 0) return fail_errno(errno, "keep a copy of", path);
  return aside;
}

Result<void> HistoryWriter::write(std::string_view text, Readers readers) const {
  return write_atomically(history_file_in(folder_), text, readers);
}

}  // namespace verbscope
