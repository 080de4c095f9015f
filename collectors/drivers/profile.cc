#include "collectors/drivers/profile.h"

namespace verbscope {

const std::vector<DriverProfile>& driver_profiles() {
  static const std::vector<DriverProfile> kProfiles{
      mlx4_profile(),
      mlx5_profile(),
      psm_profile(),
      {.name = "rxe",
       .modules = {"rdma_rxe"},
       .log_prefixes = {{"rxe", "rdma_rxe"}},
       .software_description = "rxe"},
      {.name = "siw", .modules = {"siw"}, .software_description = "Software iWARP"},
      {.name = "mthca", .modules = {"ib_mthca"}},
      {.name = "efa", .modules = {"efa"}},
      {.name = "irdma", .modules = {"irdma"}},
      {.name = "bnxt_re", .modules = {"bnxt_re"}},
      {.name = "erdma", .modules = {"erdma"}},
      {.name = "qedr", .modules = {"qedr"}},
  };
  return kProfiles;
}

const DriverProfile& profile_of(std::string_view driver) {
  static const DriverProfile kNone;
  const DriverProfile* profile = find_by(driver_profiles(), &DriverProfile::name, driver);
  return profile == nullptr ? kNone : *profile;
}

}  // namespace verbscope
