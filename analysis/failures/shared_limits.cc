#include "analysis/failures/shared_limits.h"

#include <cmath>

#include "analysis/failures/exhaustion.h"

namespace verbscope {

const Moment* SharedLimits::moment_at(const DeviceReport& device, Resource resource, double time) {
  // A sample that comes later than this after a failure no longer shows its moment.
  constexpr double kLongestLagSeconds = 5;
  const double second = std::floor(time);
  const auto [cached, is_new] = moments_.try_emplace({&device, resource, second});
  std::optional<Moment>& moment = cached->second;
  if (is_new) {
    std::vector<const Victim*> at_once;
    for (const Victim& victim : victims_) {
      const FailedCall& call = *victim.call;
      if (!call.is_repeat && call.device == device.name && std::abs(std::floor(call.time) - second) <= 1)
        at_once.push_back(&victim);
    }
    const bool is_late = now_.taken_at - time > kLongestLagSeconds;
    if (!is_late || !at_once.empty()) moment = moment_of(device, resource, at_once, now_, earlier_);
    if (is_late && moment) moment->is_exact = false;
  }
  return moment ? &*moment : nullptr;
}

void SharedLimits::blame(RecordedFailure& failure, const DeviceReport& device,
                         std::optional<Resource> resource, bool may_teach) {
  failure.wall = resource == Resource::Uar ? LimitKind::Uar : LimitKind::Device;
  failure.evidence = Evidence::Inferred;
  failure.identity = device.identity;
  if (!resource) return;

  const Moment* moment = moment_at(device, *resource, failure.time);
  const Figure& figure = device.resources[*resource];
  if (moment != nullptr && may_teach && learnt_for(device, *resource) == nullptr &&
      is_a_new_limit(failure, device, *resource, *moment)) {
    // Whatever was held lately was granted, so the limit is no lower than that.
    const uint64_t count = std::max(moment->used, highest_use(device, *resource).value_or(0));
    if (!figure.limit || count < *figure.limit || figure.basis == Basis::Observed)
      learnt_.push_back(
          {device.name, device.identity, std::string(name_of(*resource)), count, now_.taken_at});
  }
  const ObservedLimit* learnt = learnt_for(device, *resource);
  failure.limit = learnt != nullptr ? learnt->count : figure.limit;
  failure.limit_is_configured = figure.basis == Basis::Configured;
  if (moment == nullptr) return;

  // The count is given only if it accounts for the refusal. Its parts are not of one instant, so it is
  // capped.
  const bool is_complete = reaches(moment->used, failure.limit, kFullRatio);
  const uint64_t used = is_complete ? moment->used : moment->used_with_earlier;
  const bool was_seen = failure.source == FailureSource::Call;
  if (reaches(used, failure.limit, kFullRatio) || (moment->is_exact && was_seen))
    failure.used = std::min(used, failure.limit.value_or(used));
  if (failure.used || was_seen)
    failure.holders = is_complete ? moment->holders : moment->holders_with_earlier;
}

const ObservedLimit* SharedLimits::learnt_for(const DeviceReport& device, Resource resource) const {
  const auto found = std::ranges::find_if(learnt_, [&](const ObservedLimit& limit) {
    return limit.device == device.name && limit.resource == name_of(resource);
  });
  return found == learnt_.end() ? nullptr : &*found;
}

bool SharedLimits::is_still_rising(const DeviceReport& device, Resource resource) const {
  uint64_t before = 0;
  for (const OwnerReport& owner : earlier_.owners) before += owner.count(device.name, resource);
  const Figure& figure = device.resources[resource];
  return earlier_.refusals.contains(device.name) && figure.used > before && figure.used >= figure.peak;
}

// A limit that is learnt too low would call an idle device full, so every doubt counts against it.
bool SharedLimits::is_a_new_limit(const RecordedFailure& failure, const DeviceReport& device,
                                  Resource resource, const Moment& moment) const {
  const Figure& figure = device.resources[resource];
  const bool is_settled = figure.basis == Basis::Configured ||
                          (figure.limit && figure.basis == Basis::Derived && !device.uar_room_is_upper_bound);
  // A device that refuses its fifth MR has run out of something other than MRs.
  const uint64_t fewest = resource == Resource::Uar || resource == Resource::Context ? 1 : 100;
  if (!moment.is_exact || is_settled || moment.used < fewest) return false;
  // With no call to go by, only a rise shows that the job which was refused is still there.
  if (failure.source != FailureSource::Call && !is_still_rising(device, resource)) return false;
  // After an incident's first refusal, processes have begun to exit.
  return std::ranges::none_of(record_.failures, [&](const RecordedFailure& known) {
    return tells_of_exhausted(known, device.name, resource) && is_near_in_time(known, failure.time) &&
           known.used > moment.used;
  });
}

}  // namespace verbscope
