#include "collectors/drivers/mlx5_commands.h"

#include <sys/stat.h>

#include "base/files.h"

namespace verbscope {
namespace {

struct Commands {
  Resource resource;
  const char* create;
  const char* destroy;  // Null where the difference says nothing about users, as the driver caches MRs.
  const char* listing;
};

constexpr std::array<Commands, 6> kCommands{{
    {Resource::Uar, "ALLOC_UAR", "DEALLOC_UAR", nullptr},
    {Resource::Qp, "CREATE_QP", "DESTROY_QP", "/QPs"},
    {Resource::Cq, "CREATE_CQ", "DESTROY_CQ", "/CQs"},
    {Resource::Pd, "ALLOC_PD", nullptr, nullptr},
    {Resource::Srq, "CREATE_RMP", nullptr, nullptr},
    {Resource::Mr, "CREATE_MKEY", nullptr, nullptr},
}};

// Netlink tracks all SRQs but those of DEVX, which may be of any of these kinds.
constexpr std::array<std::pair<const char*, const char*>, 3> kSrqCommands{
    {{"CREATE_RMP", "DESTROY_RMP"}, {"CREATE_XRQ", "DESTROY_XRQ"}, {"CREATE_XRC_SRQ", "DESTROY_XRC_SRQ"}}};

constexpr uint64_t kFirmwarePageBytes = 4096;  // Whatever the size of the host's.

// Of these only the refusals are read.
struct OtherCreation {
  const char* command;
  Resource resource;
};

constexpr std::array<OtherCreation, 6> kOtherCreations{{
    {"CREATE_DCT", Resource::Qp},
    {"CREATE_XRQ", Resource::Srq},
    {"CREATE_XRC_SRQ", Resource::Srq},
    {"CREATE_UMEM", Resource::Mr},
    {"CREATE_UCTX", Resource::Context},
    {"ALLOC_TRANSPORT_DOMAIN", Resource::Context},
}};

uint64_t succeeded(const FirmwareCommand& command) {
  return minus(command.sent, command.refused.value_or(0));
}

// While the firmware is down, a command fails before it is counted (cmd_exec in mlx5/core/cmd.c). An object
// whose destruction failed so is gone all the same, with the firmware's reset. The driver keeps its
// counts through the recovery.
uint64_t freed_by(const FirmwareCommand& destroyed) { return succeeded(destroyed) + destroyed.unanswered; }

uint64_t still_live(const FirmwareCommand& created, const FirmwareCommand& destroyed) {
  return minus(succeeded(created), freed_by(destroyed));
}

Error was_reset(const std::string& command) {
  return {ErrorKind::Malformed,
          "the debugfs count of " + command + " was reset, so it no longer tells what is in use"};
}

// A folder's link count is two and one for each subfolder, which spares listing them.
Count count_subfolders(const std::string& path) {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0) return std::nullopt;
  if (status.st_nlink >= 2) return status.st_nlink - 2;
  return if_known(list_folder(path).map([](const auto& entries) -> uint64_t { return entries.size(); }));
}

}  // namespace

std::optional<Resource> resource_created_by(std::string_view command) {
  if (const auto* found = find_by(kCommands, &Commands::create, command)) return found->resource;
  if (const auto* found = find_by(kOtherCreations, &OtherCreation::command, command)) return found->resource;
  return std::nullopt;
}

// The driver counts refusals of every status together, and keeps only the last status. So those since the
// last reading are all taken to have that one: a rise from 2 to 5 with the status "bad parameter" adds none.
void CommandReader::count_refusals(const std::string& folder, Resource resource, FirmwareCommand& command,
                                   CommandReading& reading) {
  if (!command.refused) return;
  RefusalCount& count = refusals_[command.name];
  if (const uint64_t rise = minus(*command.refused, std::exchange(count.all, *command.refused)); rise > 0) {
    count.last_status =
        if_known(read_number(folder + "/commands/" + command.name + "/last_failed_mbox_status"));
    if (!count.last_status || means_exhaustion(*count.last_status)) count.exhausted += rise;
  }
  command.last_status = count.last_status;
  Count& sum = reading.firmware.refusals[resource];
  sum = sum.value_or(0) + count.exhausted;
}

void CommandReader::read_other_refusals(const std::string& folder, CommandReading& reading) {
  for (const auto& [name, resource] : kOtherCreations) {
    FirmwareCommand command{.name = name};
    command.refused = if_known(read_number(folder + "/commands/" + name + "/failed_mbox_status"));
    count_refusals(folder, resource, command, reading);
  }
}

Result<FirmwareCommand> CommandReader::read_calls(const std::string& folder, const std::string& command,
                                                  CommandReading& reading) {
  const std::string prefix = folder + "/commands/" + command;
  const auto sent = read_number(prefix + "/n");
  if (!sent) return fail(sent.error());
  if (*sent < std::exchange(last_sent_[command], *sent)) broken_.emplace(command, was_reset(command));
  // Not `failed`, which also counts timeouts, and those never reach `n`. Kernels before 5.18 have neither.
  FirmwareCommand calls{command, *sent, if_known(read_number(prefix + "/failed_mbox_status"))};
  if (calls.refused && command.starts_with("DE"))
    calls.unanswered = minus(read_number(prefix + "/failed").value_or(0), *calls.refused);
  return reading.firmware.commands.emplace_back(std::move(calls));
}

// Counts what is live without asking the firmware.
//
// mlx5_core counts each command that the firmware answered, by opcode (mlx5_cmd_invoke in mlx5/core/cmd.c),
// and DEVX commands pass there too. So 100 ALLOC_UAR of which 7 were refused, and 30 DEALLOC_UAR, leave 63
// UARs. Root can reset a count by writing to debugfs, after which the difference means nothing.
Result<void> CommandReader::read_live(const std::string& folder, Resource resource, CommandReading& reading) {
  const Commands& commands = *find_by(kCommands, &Commands::resource, resource);
  // In this order a busy device can only seem too full, never less than empty.
  const auto destroyed =
      commands.destroy == nullptr ? FirmwareCommand{} : read_calls(folder, commands.destroy, reading);
  const Count refused_earlier = resource == Resource::Uar
                                    ? if_known(read_number(folder + "/commands/ALLOC_UAR/failed_mbox_status"))
                                    : std::nullopt;
  const auto created = read_calls(folder, commands.create, reading);
  if (!created) return fail(created.error());
  if (!destroyed) return fail(destroyed.error());
  count_refusals(folder, resource, reading.firmware.commands.back(), reading);
  if (commands.destroy == nullptr) return {};
  if (commands.listing != nullptr) reading.queue_turnover.add({created->sent, destroyed->sent});

  for (const char* command : {commands.create, commands.destroy}) {
    if (const auto broken = broken_.find(command); broken != broken_.end()) return fail(broken->second);
  }
  if (succeeded(*destroyed) > succeeded(*created)) return fail(was_reset(commands.create));
  reading.live[resource] = still_live(*created, *destroyed);
  // A refusal that came between the readings of `sent` and `refused` would be taken off the granted ones.
  if (refused_earlier)
    reading.firmware.most_uars = most_uars(minus(created->sent, *refused_earlier), freed_by(*destroyed));
  return {};
}

// The firmware has no more UARs than were in use when it last refused one. Those were at most the ones that
// it has granted by now, less the ones that had been freed at the last reading before that refusal. So 170
// granted and 112 freed leave 58 at most, even if the job has been killed since and only 2 are in use.
Count CommandReader::most_uars(uint64_t granted, uint64_t freed) {
  const RefusalCount& refusals = refusals_["ALLOC_UAR"];
  const auto last = std::exchange(last_uar_reading_, UarReading{refusals.exhausted, freed});
  if (last && refusals.exhausted > last->refusals && refusals.last_status)
    uars_freed_before_refusal_ = last->freed;
  return uars_freed_before_refusal_ ? Count(minus(granted, *uars_freed_before_refusal_)) : std::nullopt;
}

Count CommandReader::read_difference(const std::string& folder, const std::string& create,
                                     const std::string& destroy, CommandReading& reading) {
  const auto destroyed = read_calls(folder, destroy, reading);
  const FirmwareCommand* known = find_by(reading.firmware.commands, &FirmwareCommand::name, create);
  const auto created = known != nullptr ? *known : read_calls(folder, create, reading);
  if (!created || !destroyed || broken_.contains(create) || broken_.contains(destroy)) return std::nullopt;
  return still_live(*created, *destroyed);
}

Result<CommandReading> CommandReader::read(const std::string& folder) {
  CommandReading reading;
  for (const Commands& commands : kCommands) {
    if (commands.listing != nullptr) {
      reading.firmware.listed[commands.resource] = count_subfolders(folder + commands.listing);
    }
    const auto live = read_live(folder, commands.resource, reading);
    if (live) continue;
    if (commands.resource == Resource::Uar && live.error().kind != ErrorKind::Malformed)
      return fail(live.error());
    if (commands.destroy != nullptr) reading.errors.push_back(live.error());
  }
  reading.firmware.dcts = read_difference(folder, "CREATE_DCT", "DESTROY_DCT", reading).value_or(0);
  reading.live[Resource::Srq] = 0;
  for (const auto& [create, destroy] : kSrqCommands)
    reading.live[Resource::Srq] =
        plus(reading.live[Resource::Srq], read_difference(folder, create, destroy, reading));
  if (const auto pages = read_number(folder + "/pages/fw_pages_total"))
    reading.firmware.memory_bytes = *pages * kFirmwarePageBytes;
  read_other_refusals(folder, reading);
  return reading;
}

bool CommandReader::has_sent_more(const std::string& folder) const {
  return std::ranges::any_of(last_sent_, [&](const auto& last) {
    return if_known(read_number(folder + "/commands/" + last.first + "/n")) != last.second;
  });
}

Counts CommandReader::read_uars_and_qps(const std::string& folder) {
  CommandReading reading;
  // What goes wrong here is reported by the next full reading.
  if (read_live(folder, Resource::Uar, reading)) read_live(folder, Resource::Qp, reading);
  return reading.live;
}

}  // namespace verbscope
