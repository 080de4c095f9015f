#include "collectors/host/modules.h"

#include "collectors/base/files.h"

namespace verbscope {

ModuleNames list_rdma_modules(const std::string& sysfs) {
  ModuleNames modules{"ib_core",  "ib_uverbs", "ib_cm",    "ib_umad",  "iw_cm",  "rdma_cm",  "rdma_ucm",
                      "ib_ipoib", "ib_iser",   "ib_isert", "ib_srp",   "ib_sdp", "ib_mthca", "mlx4_core",
                      "mlx4_ib",  "mlx5_core", "mlx5_ib",  "rdma_rxe", "siw",    "hfi1",     "ib_qib",
                      "efa",      "irdma",     "bnxt_re",  "erdma",    "qedr"};
  for (const auto& user : entries_or_none(sysfs + "/module/ib_core/holders")) {
    modules.insert(user.name);
  }
  return modules;
}

}  // namespace verbscope
