#include "agent/fleet/targets.h"

#include <fmt/core.h>
#include <netdb.h>

#include <algorithm>
#include <array>
#include <future>
#include <map>
#include <set>
#include <thread>

#include "base/address.h"
#include "base/hostlist.h"
#include "base/text.h"

namespace verbscope {
namespace {

// A longer list names the nodes one by one, and no service that stands for many.
constexpr size_t kMostLookups = 32;

// Each agent may have an address of both families, so only one family counts.
std::vector<std::string> one_address_for_each_agent(const std::vector<std::string>& addresses) {
  std::set<std::string> ipv4;
  std::set<std::string> ipv6;
  for (const std::string& address : addresses) {
    const AddressKind kind = kind_of_address(address);
    if (kind == AddressKind::Ipv4) ipv4.insert(address);
    if (kind == AddressKind::Ipv6) ipv6.insert(address);
  }
  const auto& larger = ipv6.size() > ipv4.size() ? ipv6 : ipv4;
  return {larger.begin(), larger.end()};
}

// A lookup cannot be interrupted, so each has a thread that may be left behind. Those that did not end in
// time are missing from the result.
std::map<std::string, std::vector<std::string>> look_up_hosts(const std::set<std::string>& hosts,
                                                              const NameService& names) {
  const TimePoint deadline = SteadyClock::now() + names.patience;
  std::map<std::string, std::future<std::vector<std::string>>> lookups;
  for (const std::string& host : hosts) {
    std::packaged_task<std::vector<std::string>(const std::string&)> lookup(names.addresses_of);
    lookups.emplace(host, lookup.get_future());
    std::thread(std::move(lookup), host).detach();
  }
  std::map<std::string, std::vector<std::string>> found;
  for (auto& [host, lookup] : lookups) {
    if (lookup.wait_until(deadline) == std::future_status::ready)
      found.emplace(host, one_address_for_each_agent(lookup.get()));
  }
  return found;
}

}  // namespace

// parse_address() alone would take a name such as c001 for the end of an IPv6 address.
bool is_ip_address(const std::string& text) {
  return text.find_first_of(".:") != std::string::npos && parse_address(text);
}

Result<Target> parse_target(const std::string& entry) {
  Target target;
  target.host = entry;
  const size_t colon = entry.rfind(':');
  if (colon != std::string::npos && !entry.ends_with(']') && !is_ip_address(entry)) {
    const Count port = parse_number(std::string_view(entry).substr(colon + 1));
    if (!port || *port == 0 || *port > UINT16_MAX) {
      return fail(ErrorKind::Malformed,
                  fmt::format("\"{}\" has no port from 1 to 65535 after its colon; write HOST or HOST:PORT",
                              printable(entry)));
    }
    target.port = static_cast<uint16_t>(*port);
    target.host.resize(colon);
  }
  if (target.host.starts_with('[') && target.host.ends_with(']'))
    target.host = target.host.substr(1, target.host.size() - 2);
  if (!is_host(target.host)) {
    return fail(
        ErrorKind::Malformed,
        fmt::format("\"{}\" is no host's name or address; write HOST or HOST:PORT", printable(entry)));
  }
  return target;
}

bool is_host(const std::string& text) {
  const auto is_allowed = [](char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') ||
           contains("-._:", {&c, 1});
  };
  if (text.empty() || !std::ranges::all_of(text, is_allowed)) return false;
  return contains(text, ":") ? is_ip_address(text) : text[0] != '-' && text[0] != '.';
}

std::vector<std::string> addresses_of_host(const std::string& name) {
  addrinfo wanted{};
  wanted.ai_socktype = SOCK_STREAM;
  addrinfo* first = nullptr;
  if (getaddrinfo(name.c_str(), nullptr, &wanted, &first) != 0) return {};
  std::vector<std::string> addresses;
  for (const addrinfo* entry = first; entry != nullptr; entry = entry->ai_next) {
    std::array<char, NI_MAXHOST> text{};
    if (getnameinfo(entry->ai_addr, entry->ai_addrlen, text.data(), text.size(), nullptr, 0,
                    NI_NUMERICHOST) == 0)
      addresses.emplace_back(text.data());
  }
  freeaddrinfo(first);
  return addresses;
}

Result<std::vector<Target>> targets_in(std::string_view list, const NameService& names) {
  const auto entries = expand_hostlist(list);
  if (!entries) return fail(entries.error());
  if (entries->empty())
    return fail(ErrorKind::Malformed, "the list names no node; write one such as node[001-016]");

  std::vector<Target> written;
  std::map<std::string, size_t> ports_of_host;
  std::set<std::string> spelt_out;
  for (const std::string& entry : *entries) {
    auto target = parse_target(entry);
    if (!target) return fail(target.error());
    ++ports_of_host[target->host];
    if (entries->size() <= kMostLookups && !is_ip_address(target->host) && contains(list, target->host))
      spelt_out.insert(target->host);
    written.push_back(std::move(*target));
  }

  const auto addresses = look_up_hosts(spelt_out, names);
  // It may be a service's name, and to ask only one of its agents could give a false all-clear.
  if (written.size() == 1 && addresses.size() < spelt_out.size()) {
    return fail(ErrorKind::Stuck,
                fmt::format("the name service did not answer for {}; try again, or give the nodes' addresses",
                            written[0].host));
  }

  std::vector<Target> targets;
  for (Target& target : written) {
    if (const auto found = addresses.find(target.host);
        found != addresses.end() && found->second.size() > 1) {
      for (const std::string& address : found->second) targets.emplace_back(target).address = address;
      continue;
    }
    if (!is_ip_address(target.host) && ports_of_host[target.host] == 1) target.node = target.host;
    targets.push_back(std::move(target));
  }
  if (targets.size() > kMostHosts) {
    return fail(ErrorKind::Malformed,
                fmt::format("these names have more than {} addresses; name fewer at a time", kMostHosts));
  }
  return targets;
}

}  // namespace verbscope
