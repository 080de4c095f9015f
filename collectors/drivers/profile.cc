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
       .software_description = "rxe",
       .object_types = {.module = "rdma_rxe",
                        .qp = {"rxe_qp.sq.queue.buf_size", "rxe_qp.rq.queue.buf_size"},
                        .cq = {"rxe_cq.queue.buf_size"},
                        .srq = {"rxe_srq.rq.queue.buf_size"},
                        .mr = {"rxe_mr.umem"}}},
      {.name = "siw", .modules = {"siw"}, .software_description = "Software iWARP"},
      {.name = "mthca", .modules = {"ib_mthca"}},
      // A QP's send queue is in the adapter's own memory.
      {.name = "efa",
       .modules = {"efa"},
       .object_types =
           {.module = "efa", .qp = {"efa_qp.rq_size"}, .cq = {"efa_cq.size"}, .mr = {"efa_mr.umem"}},
       .may_hide_qps = true},
      // Its queues are registered as MRs, and their bytes are among those.
      {.name = "irdma", .modules = {"irdma"}, .object_types = {.module = "irdma", .mr = {"irdma_mr.region"}}},
      {.name = "bnxt_re",
       .modules = {"bnxt_re"},
       .object_types = {.module = "bnxt_re",
                        .qp = {"bnxt_re_qp.sumem", "bnxt_re_qp.rumem"},
                        .cq = {"bnxt_re_cq.umem"},
                        .srq = {"bnxt_re_srq.umem"},
                        .mr = {"bnxt_re_mr.ib_umem"}}},
      {.name = "erdma",
       .modules = {"erdma"},
       .object_types = {.module = "erdma",
                        .qp = {"erdma_qp.user_qp.sq_mem.umem", "erdma_qp.user_qp.rq_mem.umem"},
                        .cq = {"erdma_cq.user_cq.qbuf_mem.umem"},
                        .mr = {"erdma_mr.mem.umem"}}},
      {.name = "mana",
       .modules = {"mana_ib"},
       .object_types = {.module = "mana_ib", .cq = {"mana_ib_cq.queue.umem"}, .mr = {"mana_ib_mr.umem"}}},
      {.name = "ionic", .modules = {"ionic_rdma"}},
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
