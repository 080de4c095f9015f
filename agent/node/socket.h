// The one way by which commands reach a running agent: a Unix socket. A command sends one byte, and the agent
// answers with a snapshot or with the lines of its history. The kernel tells the agent who is asking.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <thread>

#include "config/settings.h"
#include "store/history_file.h"

namespace verbscope {

enum class Question : char {
  State = 's',              // Of a sample that begins after the question, if the agent can afford one.
  StateWithPorts = 'p',     // For root, that sample also reads the ports anew.
  LatestState = 'l',        // Of the last sample, unless that was brief.
  History = 'h',            // As up to date as State.
  HistoryForAnybody = 'a',  // The same for the web server, whose questions never count as root's.
};

// Empty if none is kept. The default folder is the host's, and so is not used beside a made-up sysfs tree.
std::string state_folder_of(const Settings& settings);

// Empty where it is switched off, also by pointing it at /dev/null.
std::string peak_file_of(const Settings& settings);

// An agent listens in its state folder. One that has none, or cannot use it, listens beside its peak file.
inline std::string socket_in(const std::string& state_folder) { return state_folder + "/agent.sock"; }
inline std::string socket_beside(const std::string& peak_file) { return peak_file + ".sock"; }

// --- The command's end. An error is Absent if no agent listens, and Stuck if one does not answer in time.

Result<NodeState> ask_for_state(Question question, const Settings& settings);
Result<StoredHistory> ask_for_history(const Settings& settings, Question question = Question::History);

// --- The agent's end.

struct Asker {
  uint64_t id = 0;
  Question question = Question::State;
  uint32_t uid = 0;
  bool may_see_all = false;  // Root, the agent's user and the socket's group, as for the agent's files.

  bool wants_history() const {
    return question == Question::History || question == Question::HistoryForAnybody;
  }
};

// It has a thread that takes the questions and sends the answers, so that no asker can hold up a sample.
class AgentSocket {
 public:
  static constexpr size_t kMostOfOneUser = 16;
  static constexpr size_t kMostOfAllButRoot = 128;
  static constexpr size_t kMostBytesOfOlderAnswers = 32 << 20;  // That users have left unread.

  // `on_question` is called on that thread.
  explicit AgentSocket(std::function<void()> on_question) : on_question_(std::move(on_question)) {}

  // Moves to `path`, unless it listens there already. It fails if another agent does.
  Result<void> listen(const std::string& path);

  // Those that have come since the last call.
  std::vector<Asker> take_askers();

  void answer(const Asker& asker, const std::shared_ptr<const std::string>& text);

 private:
  struct Connection {
    Descriptor socket;
    Asker asker;
    TimePoint deadline;
    bool has_asked = false;
    std::shared_ptr<const std::string> answer;
    size_t sent = 0;
  };

  void serve(const std::stop_token& stop);
  void accept_one();
  bool make_progress(Connection& connection);

  std::function<void()> on_question_;
  std::string path_;  // These two belong to the caller of listen().
  Count inode_;
  Descriptor changed_{-1};
  std::mutex mutex_;
  Descriptor listener_{-1};
  uint32_t group_ = 0;
  uint64_t last_id_ = 0;
  std::map<uint64_t, Connection> connections_;
  std::vector<Asker> askers_;
  std::jthread thread_;  // Last, so that it ends first.
};

}  // namespace verbscope
