// What a list of a type's fields is written with. fields.h and its parts have the lists.
#pragma once

#include <concepts>
#include <type_traits>

namespace verbscope {

template <class Seen, class Wanted>
concept Is = std::same_as<std::remove_const_t<Seen>, Wanted>;

// A third argument of `visit`. Unknown figures and empty lists are never written to the file, and such a
// field is also left out while it is 0 or "", which a reader takes a missing one to be.
enum class Written { Always, UnlessBlank };

}  // namespace verbscope
