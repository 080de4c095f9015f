// Reading the attributes of a netlink message.
#pragma once

#include <libmnl/libmnl.h>

#include <cstring>
#include <optional>
#include <string_view>

namespace verbscope {

template <class Visit>
void for_each_attribute(const void* payload, size_t bytes, Visit visit) {
  const char* end = static_cast<const char*>(payload) + bytes;
  for (const auto* attribute = static_cast<const nlattr*>(payload);
       mnl_attr_ok(attribute, static_cast<int>(end - reinterpret_cast<const char*>(attribute)));
       attribute = mnl_attr_next(attribute)) {
    visit(mnl_attr_get_type(attribute), *attribute);
  }
}

template <class Visit>
void for_each_attribute(const nlmsghdr& message, Visit visit) {
  for_each_attribute(mnl_nlmsg_get_payload(&message), mnl_nlmsg_get_payload_len(&message), visit);
}

template <class Visit>
void for_each_attribute(const nlattr& nest, Visit visit) {
  for_each_attribute(mnl_attr_get_payload(&nest), mnl_attr_get_payload_len(&nest), visit);
}

template <class T>
std::optional<T> attribute_value(const nlattr& attribute) {
  if (mnl_attr_get_payload_len(&attribute) != sizeof(T)) return std::nullopt;
  T value{};
  std::memcpy(&value, mnl_attr_get_payload(&attribute), sizeof value);
  return value;
}

inline std::string_view attribute_text(const nlattr& attribute) {
  const char* first = mnl_attr_get_str(&attribute);
  return {first, strnlen(first, mnl_attr_get_payload_len(&attribute))};
}

}  // namespace verbscope
