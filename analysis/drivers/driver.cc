#include "analysis/drivers/driver.h"

namespace verbscope {

const Driver& driver_for(std::string_view name) {
  for (const Driver* driver :
       {&mlx4_driver(), &mlx5_driver(), &mthca_driver(), &rxe_driver(), &siw_driver()}) {
    if (driver->name == name) return *driver;
  }
  static const Driver kAnyOther({});
  return kAnyOther;
}

}  // namespace verbscope
