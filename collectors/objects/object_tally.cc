#include "collectors/objects/object_tally.h"

#include <infiniband/verbs.h>

#include "collectors/bpf/devx_objects.h"

namespace verbscope {

void DevxBuffers::add_object(std::optional<Resource> kind) {
  claimant_ = kind;
  claimed_bytes_ = 0;
  if (kind) ++queues_[*kind];
}

void DevxBuffers::add_umem(uint64_t bytes) {
  if (!claimant_) return;
  is_ambiguous_ |= std::min(bytes, claimed_bytes_) > most_record_bytes_;
  bytes_[*claimant_] += minus(bytes, claimed_bytes_);
  claimed_bytes_ = std::max(bytes, claimed_bytes_);
}

Count DevxBuffers::bytes_of(Resource kind) const {
  if (queues_[kind] == 0) return 0;
  // The buffers of such queues may be within those of another kind.
  const auto has_no_buffers = [this](Resource other) { return queues_[other] > 0 && bytes_[other] == 0; };
  return is_ambiguous_ || std::ranges::any_of(kResources, has_no_buffers) ? std::nullopt
                                                                          : Count(bytes_[kind]);
}

void ObjectTally::add(const object_row& row) {
  auto& held = holding_.held;
  switch (row.type) {
    case OBJECT_PD:
      ++held[Resource::Pd];
      return;
    case OBJECT_AH:
      ++held[Resource::Ah];
      return;
    case OBJECT_QP:
      return add_qp(row);
    case OBJECT_CQ:
      return add_queue(Resource::Cq, row, driver_.cq, true);
    case OBJECT_SRQ:
      return add_queue(Resource::Srq, row, driver_.srq, true);
    case OBJECT_MR:
      return add_mr(row);
    default:
      break;
  }
  // Each driver gives its own meaning to the other types.
  if (!driver_.has_devx()) return;
  if (row.type == OBJECT_MLX5_UAR) ++held[Resource::Uar];
  if (row.type == OBJECT_DEVX) add_devx_object(row.subtype);
  if (row.type != OBJECT_DEVX_UMEM) return;
  ++queues_.devx_umems;
  queues_.devx_umem_bytes += row.buffer_bytes;
  devx_buffers_.add_umem(row.buffer_bytes);
}

// The kernel's types of QP have the numbers of the library's.
void ObjectTally::add_qp(const object_row& row) {
  const uint16_t type = row.subtype;
  const bool is_bare_mlx5_qp = driver_.has_devx() && row.buffer_bytes == 0;
  if (type == IBV_QPT_XRC_RECV) {
    ++xrc_targets_;
  } else if (is_bare_mlx5_qp && type == IBV_QPT_DRIVER) {
    ++queues_.devx_qps;  // A DC target, which netlink leaves out just as it does those of DEVX.
  } else if (!is_bare_mlx5_qp ||
             type != IBV_QPT_RAW_PACKET) {  // One for RSS only spreads packets over others.
    add_queue(Resource::Qp, row, driver_.qp, type == IBV_QPT_RC || type == IBV_QPT_UC || type == IBV_QPT_UD);
  }
}

void ObjectTally::add_queue(Resource kind, const object_row& row, const ObjectTypes::Paths& paths,
                            bool needs_buffer) {
  ++holding_.held[kind];
  verbs_bytes_[kind] += row.buffer_bytes;
  const bool misses_its_buffer = !paths.empty() && needs_buffer && row.buffer_bytes == 0;
  is_unsized_[kind] |= paths.empty() || misses_its_buffer;
  misses_a_buffer_ |= misses_its_buffer;
}

void ObjectTally::add_mr(const object_row& row) {
  ++holding_.held[Resource::Mr];
  if (row.mr_length == UINT64_MAX) return;  // All of the address space, paged on demand.
  holding_.mr_bytes += row.mr_length;
  // Where the buffer cannot be seen, an MR is taken to pin as much as its length, as netlink's are.
  const bool is_seen = !driver_.mr.empty();
  if (is_seen && row.pins_host_memory == 0) return;
  ++holding_.pinned_mrs;
  holding_.pinned_mr_pages += divide_up(is_seen ? row.buffer_bytes : row.mr_length, page_bytes_);
}

void ObjectTally::add_devx_object(uint16_t opcode) {
  const auto kind = resource_of_devx_opcode(opcode);
  queues_.devx_qps += kind == Resource::Qp ? 1U : 0U;
  queues_.devx_cqs += kind == Resource::Cq ? 1U : 0U;
  queues_.devx_srqs += kind == Resource::Srq ? 1U : 0U;
  const bool is_queue = kind == Resource::Qp || kind == Resource::Cq || kind == Resource::Srq;
  // A DC target has no buffer. A memory key may be made of umems, which are then no queue's.
  if (is_queue && opcode != MLX5_CREATE_DCT) devx_buffers_.add_object(kind);
  if (kind == Resource::Mr) devx_buffers_.add_object(std::nullopt);
}

Holding ObjectTally::holding() const {
  const auto bytes_of = [this](Resource kind) {
    return is_unsized_[kind] ? std::nullopt : plus(verbs_bytes_[kind], devx_buffers_.bytes_of(kind));
  };
  Holding holding = holding_;
  SeenQueues& queues = holding.queues.emplace(queues_);
  queues.qp_bytes = bytes_of(Resource::Qp);
  queues.cq_bytes = bytes_of(Resource::Cq);
  queues.srq_bytes = bytes_of(Resource::Srq);
  return holding;
}

}  // namespace verbscope
