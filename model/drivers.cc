#include "model/drivers.h"

#include "base/find_by.h"

namespace verbscope {

// docs/development/figures.md says which rows have been run, and which follow from the driver's source alone.
const std::vector<DriverProfile>& driver_profiles() {
  static const std::vector<DriverProfile> kProfiles{
      // ConnectX to ConnectX-3. The memory translation table (MTT) has an entry for each page of each MR.
      {.name = "mlx4",
       .modules = {"mlx4_core", "mlx4_ib"},
       .log_prefixes = {{"mlx4_ib", "mlx4_ib"}},
       // Transport retries and RNR retries exceeded; the peer refused the access, or the request.
       .error_counters = {{"sq_num_tree"}, {"sq_num_rree"}, {"sq_num_rae"}, {"sq_num_rire"}},
       .object_types = {.module = "mlx4_ib",
                        .qp = {"mlx4_ib_qp.umem"},
                        .cq = {"mlx4_ib_cq.umem"},
                        .srq = {"mlx4_ib_srq.umem"},
                        .mr = {"mlx4_ib_mr.umem"}},
       .queues = QueueMemory::Pinned,
       .anonymous_mappings_per_context = 1,
       .uar_bar = 2,
       .least_kernel_uars = 2,  // One each for mlx4_core and mlx4_ib.
       .registration_table_advice =
           "Have its jobs register less, or use huge pages, each of which takes one entry. If the "
           "load is needed, raise `log_mtts_per_seg` of mlx4_core (in vendor stacks, `log_num_mtt`) and "
           "reload the driver."},

      // Connect-IB, ConnectX-4 and later.
      {.name = "mlx5",
       .modules = {"mlx5_core", "mlx5_ib"},
       .log_prefixes = {{"mlx5_", "mlx5_ib"}},
       // Only a read of this one fills the kernel's cache, which then serves the others for free.
       .first_counter = "rx_write_requests",
       // The substitute also counts the retries that succeed.
       .error_counters = {{"req_transport_retries_exceeded", "local_ack_timeout_err"},
                          {"req_rnr_retries_exceeded"},
                          {"req_remote_access_errors"},
                          {"req_remote_invalid_request"}},
       .object_types = {.module = "mlx5_ib",
                        .qp = {"mlx5_ib_qp.trans_qp.base.ubuffer.umem",
                               "mlx5_ib_qp.raw_packet_qp.sq.ubuffer.umem",
                               "mlx5_ib_qp.raw_packet_qp.rq.base.ubuffer.umem"},
                        .cq = {"mlx5_ib_cq.buf.umem"},
                        .srq = {"mlx5_ib_srq.umem"},
                        .mr = {"mlx5_ib_mr.umem"},
                        .devx_umem = {"devx_umem.umem"},
                        .devx_id = "devx_obj.obj_id"},
       .may_have_representors = true,
       .queues = QueueMemory::Pinned,
       .cq_layout = CqLayout{.entry_bytes = 64, .spare_entries = 1, .may_double_entries = true},
       .record_bytes_per_queue = 64,
       .uar_bar = 0,
       .least_kernel_uars = 2,
       .cgroup_objects_per_uar = 1,
       .uar_exhaustion_remark = "With none left, the device still opens, but creating CQs or QPs fails."},

      // Omni-Path. The analysis takes this row for TrueScale (qib) too. Of a verbs QP, only the receive queue
      // is mapped. A CQ is a struct rvt_cq_wc, whose entries are struct ib_uverbs_wc.
      {.name = "hfi1",
       .modules = {"hfi1", "ib_qib"},
       .object_types = {.module = "rdmavt", .cq = {"rvt_cq.ip.size"}, .mr = {"rvt_mr.umem"}},
       .queues = QueueMemory::Kernel,
       .cq_layout = CqLayout{.entry_bytes = 48, .spare_entries = 1, .header_bytes = 8},
       .mappings_per_qp = 1},

      // Soft-RoCE. A CQ's header is struct rxe_queue_buf.
      {.name = "rxe",
       .modules = {"rdma_rxe"},
       .log_prefixes = {{"rxe", "rdma_rxe"}},
       .software_description = "rxe",
       .error_counters = {{"retry_exceeded_err"}, {"retry_rnr_exceeded_err"}},
       .object_types = {.module = "rdma_rxe",
                        .qp = {"rxe_qp.sq.queue.buf_size", "rxe_qp.rq.queue.buf_size"},
                        .cq = {"rxe_cq.queue.buf_size"},
                        .srq = {"rxe_srq.rq.queue.buf_size"},
                        .mr = {"rxe_mr.umem"}},
       .queues = QueueMemory::Mapped,
       .cq_layout = CqLayout{.entry_bytes = 128, .spare_entries = 1, .header_bytes = 384},
       .mappings_per_qp = 2},

      // Soft-iWARP. A CQ has entries of struct siw_cqe, and then struct siw_cq_ctrl.
      {.name = "siw",
       .modules = {"siw"},
       .software_description = "Software iWARP",
       .queues = QueueMemory::Mapped,
       .cq_layout = CqLayout{.entry_bytes = 32, .header_bytes = 8},
       .mappings_per_qp = 2},

      // InfiniHost. Its queues are registered as MRs, so they have no figure of their own. The firmware keeps
      // up to 16 of the BAR's pages, and does not say how many.
      {.name = "mthca", .modules = {"ib_mthca"}, .uar_bar = 2, .least_kernel_uars = 1},

      // Amazon's Elastic Fabric Adapter. Its queues are the kernel's pages, and count against no memlock
      // limit. A QP has four mappings: two doorbells, the send queue in the adapter's memory, and the receive
      // queue. They look alike, so only the census sizes a QP. The device publishes neither a factor of a
      // CQ's size nor how many UARs it has. It limits the number of registered pages, and not their size.
      {.name = "efa",
       .modules = {"efa"},
       .error_counters = {{"rdma_read_wr_err"}, {"rdma_write_wr_err"}},
       .object_types =
           {.module = "efa", .qp = {"efa_qp.rq_size"}, .cq = {"efa_cq.size"}, .mr = {"efa_mr.umem"}},
       .may_hide_qps = true,
       .queues = QueueMemory::Kernel,
       .mappings_per_qp = 4,
       .qp_maximum_advice = "No setting raises it. Use fewer ranks or endpoints on each EFA device, or an "
                            "instance with more of them.",
       .registration_table_advice =
           "Back the registered memory with huge pages, each of which takes one entry, or have the largest "
           "holder register less. No setting enlarges the table."},

      // Intel's E810 and X722. The library registers each queue as an MR, so the queues' bytes are among the
      // registered ones, and have no figure of their own. All contexts share one doorbell page.
      {.name = "irdma",
       .modules = {"irdma"},
       .object_types = {.module = "irdma", .mr = {"irdma_mr.region"}},
       .mrs_per_qp = 1,
       .qp_maximum_advice =
           "With Intel's own irdma module, raise its parameter `limits_sel` (on X722, `gen1_limits_sel`) and "
           "reload it. The kernel's module has no such setting, so there use fewer QPs."},

      // Broadcom's NetXtreme-E and Thor. A context takes one or two doorbell pages with its first PD. The
      // firmware caps their number and does not publish the cap, so they are not counted as UARs.
      {.name = "bnxt_re",
       .modules = {"bnxt_re"},
       .error_counters = {{"max_retry_exceeded"}, {"remote_access_err"}, {"remote_invalid_req_err"}},
       .object_types = {.module = "bnxt_re",
                        .qp = {"bnxt_re_qp.sumem", "bnxt_re_qp.rumem"},
                        .cq = {"bnxt_re_cq.umem"},
                        .srq = {"bnxt_re_srq.umem"},
                        .mr = {"bnxt_re_mr.ib_umem"}},
       .queues = QueueMemory::Pinned,
       .cq_layout = CqLayout{.entry_bytes = 32}},

      // Alibaba's Elastic RDMA. The device does not publish how many doorbell pages it has.
      {.name = "erdma",
       .modules = {"erdma"},
       .object_types = {.module = "erdma",
                        .qp = {"erdma_qp.user_qp.sq_mem.umem", "erdma_qp.user_qp.rq_mem.umem"},
                        .cq = {"erdma_cq.user_cq.qbuf_mem.umem"},
                        .mr = {"erdma_mr.mem.umem"}},
       .queues = QueueMemory::Pinned,
       .cq_layout = CqLayout{.entry_bytes = 32},
       .record_bytes_per_queue = 16},

      // Microsoft's Azure Network Adapter. Netlink gives every CQ the depth 0, so without the census nothing
      // tells a CQ's bytes from a QP's. Each context takes a doorbell page from a pool of unpublished size.
      {.name = "mana",
       .modules = {"mana_ib"},
       .object_types = {.module = "mana_ib", .cq = {"mana_ib_cq.queue.umem"}, .mr = {"mana_ib_mr.umem"}},
       .queues = QueueMemory::Pinned},

      // AMD's Pensando adapters. A CQ is one ring or two, which netlink does not show, and a QP's rings may
      // be in the adapter's own memory, so neither has a size. Each context takes a doorbell page from a pool
      // that only the firmware knows.
      {.name = "ionic", .modules = {"ionic_rdma"}, .queues = QueueMemory::Pinned},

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
