// The drivers that have a file of their own. A new one gets a declaration here, and a place in the list.
#include "analysis/drivers/driver.h"

namespace verbscope {

const Driver& bnxt_re_driver();
const Driver& efa_driver();
const Driver& erdma_driver();
const Driver& ionic_driver();
const Driver& irdma_driver();
const Driver& mana_driver();
const Driver& mlx4_driver();
const Driver& mlx5_driver();
const Driver& mthca_driver();
const Driver& psm_driver();
const Driver& rxe_driver();
const Driver& siw_driver();

const Driver& driver_for(const Identity& identity) {
  // The first that drives the device is taken.
  for (const auto driver :
       {psm_driver, mlx4_driver, mlx5_driver, mthca_driver, rxe_driver, siw_driver, efa_driver, irdma_driver,
        bnxt_re_driver, erdma_driver, mana_driver, ionic_driver}) {
    if (driver().drives(identity)) return driver();
  }
  static const Driver kAnyOther({});
  return kAnyOther;
}

}  // namespace verbscope
