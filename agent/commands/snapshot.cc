// `verbscope snapshot`
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <filesystem>

#include "agent/commands/serve.h"
#include "agent/log.h"
#include "agent/node/current_state.h"
#include "base/files.h"
#include "store/snapshot_file.h"

namespace verbscope {
namespace {

constexpr std::string_view kStandardOutput = "-";

Result<void> save_or_print(const std::string& file, bool compressed, const NodeState& state) {
  if (file != kStandardOutput) return save_snapshot(file, state, Readers::Everybody, compressed);
  if (!compressed) return write_output(encode_snapshot(state));
  return write_snapshot(Descriptor(dup(STDOUT_FILENO)), "the standard output", state, true);
}

// As in `snapshot --follow /dev/stdout | head`.
bool is_pipeline(const std::string& path) {
  std::error_code ignored;
  return path == kStandardOutput || (names_own_descriptor(path) && std::filesystem::is_fifo(path, ignored));
}

// A file that cannot be written at all is an error, and so is a pipeline whose reader has gone for good.
// A disk that fills later may empty again.
ExitCode save_each_sample(const Invocation& invocation, const std::string& file, bool compressed) {
  FaultLog faults;
  bool is_first = true;
  const auto publish = [&](const NodeState& state, const Report& /*report*/) {
    auto saved = save_or_print(file, compressed, state);
    if (std::exchange(is_first, false) || is_pipeline(file)) return saved;
    faults.update("snapshot file", LogLevel::Error, saved ? "" : saved.error().message);
    return Result<void>();
  };
  return run_monitor(invocation, publish);
}

class SnapshotCommand final : public Command {
  CommandHelp help() const override {
    return {.name = "snapshot",
            .operands = "FILE",
            .summary = "Save this moment to a file, for fit, --replay or a bug report",
            .example = "snapshot 128-ranks.json",
            .details = "The file holds no command line, environment or memory key."};
  }

  void add_flags(CLI::App& app) override {
    app.add_option("FILE", file_, "Where to save it; - is the standard output")
        ->required()
        ->type_name("")
        ->check(refuse_empty_name);
    app.add_flag("-f,--follow", follows_, "Keep running, and save again after each sample");
    app.add_flag("-z,--gzip", compresses_, "Compress it, as a name that ends in .gz does too");
  }

  bool keeps_running() const override { return follows_; }

  ExitCode run(const Invocation& invocation) const override {
    if (follows_) return save_each_sample(invocation, file_, compresses_);
    const auto current = current_state(invocation);
    if (!current) return complain(current.error(), kBadUsage);
    FaultLog().update(current->state.snapshot);
    const auto saved = save_or_print(file_, compresses_, current->state);
    return saved ? kSuccess : complain(saved.error(), kFailure);
  }

  std::string file_;
  bool follows_ = false;
  bool compresses_ = false;
};

}  // namespace

std::unique_ptr<Command> snapshot_command() { return std::make_unique<SnapshotCommand>(); }

}  // namespace verbscope
