// What one node has said of a job. All of its text is that node's, and is only ever shown as text.
#pragma once

#include "model/fix.h"
#include "model/history.h"

namespace verbscope {

inline constexpr size_t kMostAnswerBytes = 512 << 10;
inline constexpr size_t kMostNamesInAQuestion = 500;

// Like failures of one or more processes on the node.
struct ToldFailure {
  double time = 0;
  double last_time = 0;
  bool is_of_a_completion = false;  // Then `time` is when it was found, which can be a sample later.
  bool is_of_a_connection = false;
  std::string job;
  std::string device;
  std::string call;
  std::string error;  // Its errno or its status.
  std::string cause;
  std::vector<Connection> connections;
  std::string text;
  Fix fix;
  std::string json;  // The whole entry, where that is to be printed.
};

struct ToldDeviceEvent {
  std::string change;
  std::string device;
  double since = 0;
  std::optional<double> until;
  bool job_was_using_it = false;
  std::string text;
  Fix fix;
  std::string json;
};

enum class Reply {
  Answer,
  Silence,     // Nothing came in time, or the node could not be reached.
  Refusal,     // Of TLS, of the password, or for too many questions.
  OlderAgent,  // It has no such route.
  BadAnswer,
};
inline constexpr std::array kReplyNames{"answer", "silence", "refusal", "older_agent", "bad_answer"};
constexpr std::string_view name_of(Reply reply) { return kReplyNames.at(static_cast<size_t>(reply)); }

// Its times are by the clock of the machine that asked.
struct NodeAnswer {
  std::string node;
  Reply reply = Reply::Answer;
  std::string error;          // Why it is no answer.
  bool has_stand_in = false;  // Then its failures and addresses are what Prometheus has.

  bool is_recording = false;
  bool is_complete = false;  // It watched throughout, and its record lacks nothing.
  std::string why_incomplete;
  double clock_offset = 0;  // How far its clock is ahead.
  double clock_error = 0;   // By how much that may be wrong, either way.
  double since = 0;
  double until = 0;
  std::vector<Gap> gaps;

  std::vector<std::string> addresses;
  std::vector<ToldFailure> failures;  // The oldest first, as are the next two.
  std::vector<ToldDeviceEvent> device_events;
  std::vector<LikeEnds> ends;
  uint64_t omitted_failures = 0;
  std::vector<std::string> probes;
  std::vector<JobPeak> peaks;
  std::vector<std::string> peers;
  bool came_near_limit = false;

  bool has_answered() const { return reply == Reply::Answer; }
  bool has_told_all() const { return is_complete && omitted_failures == 0; }
};

}  // namespace verbscope
