#include "holder.h"

#include <errno.h>
#include <infiniband/mlx5dv.h>
#include <string.h>

bool refused(Holder* holder, const char* call) {
  holder->failed_call = call;
  holder->error = errno;
  holder->refusals++;
  return false;
}

bool repeat(Step* step, Holder* holder, long times) {
  for (long done = 0; done < times; done++) {
    if (step(holder)) continue;
    if (!holder->failed_step) holder->failed_step = step;
    return false;
  }
  return true;
}

static struct ibv_qp* create_qp(const Holder* holder) {
  const uint32_t depth = (uint32_t)holder->load->depth;
  struct ibv_qp_init_attr shape = {
      .send_cq = holder->cq,
      .recv_cq = holder->cq,
      .qp_type = IBV_QPT_RC,
      .cap = {.max_send_wr = depth, .max_recv_wr = depth, .max_send_sge = 1, .max_recv_sge = 1}};
  struct ibv_qp* qp = ibv_create_qp(holder->pd, &shape);
  // mlx4's firmware never hears of a QP in RESET.
  struct ibv_qp_attr init = {.qp_state = IBV_QPS_INIT, .port_num = 1};
  if (qp) ibv_modify_qp(qp, &init, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
  return qp;
}

bool add_qp(Holder* holder) {
  if (!create_qp(holder)) return refused(holder, "ibv_create_qp");
  holder->qps++;
  return true;
}

bool cycle_qp(Holder* holder) {
  struct ibv_qp* qp = create_qp(holder);
  if (!qp) return refused(holder, "ibv_create_qp");
  ibv_destroy_qp(qp);
  return true;
}

bool cycle_context(Holder* holder) {
  struct ibv_context* context = ibv_open_device(holder->device);
  if (!context) return refused(holder, "ibv_open_device");
  ibv_close_device(context);
  return true;
}

static bool add_pd(Holder* holder) {
  return ibv_alloc_pd(holder->pd->context) || refused(holder, "ibv_alloc_pd");
}

static bool add_srq(Holder* holder) {
  struct ibv_srq_init_attr shape = {.attr = {.max_wr = (uint32_t)holder->load->depth, .max_sge = 1}};
  return ibv_create_srq(holder->pd, &shape) || refused(holder, "ibv_create_srq");
}

// It leads to the port itself. On Ethernet that takes the port's IPv4 address, which is its second GID.
static bool add_ah(Holder* holder) {
  struct ibv_context* context = holder->pd->context;
  struct ibv_port_attr port = {0};
  if (ibv_query_port(context, 1, &port) != 0) return refused(holder, "ibv_query_port");
  struct ibv_ah_attr path = {.dlid = port.lid, .port_num = 1, .grh = {.sgid_index = 1, .hop_limit = 1}};
  path.is_global = port.link_layer == IBV_LINK_LAYER_ETHERNET;
  if (path.is_global && ibv_query_gid(context, 1, path.grh.sgid_index, &path.grh.dgid) != 0) {
    return refused(holder, "ibv_query_gid");
  }
  return ibv_create_ah(holder->pd, &path) || refused(holder, "ibv_create_ah");
}

static struct ibv_cq* create_cq(struct ibv_context* context, const Load* load) {
  if (!load->wide_cqes) return ibv_create_cq(context, (int)load->cq_entries, NULL, NULL, 0);
  struct ibv_cq_init_attr_ex shape = {.cqe = (uint32_t)load->cq_entries};
  struct mlx5dv_cq_init_attr entries = {.comp_mask = MLX5DV_CQ_INIT_ATTR_MASK_CQE_SIZE, .cqe_size = 128};
  return ibv_cq_ex_to_cq(mlx5dv_create_cq(context, &shape, &entries));
}

static bool add_devx_qps(Holder* holder) {
  const long before = holder->qps;
  const bool got_all = repeat(add_devx_qp, holder, holder->load->devx_qps);
  return repeat(drop_devx_qp, holder, holder->load->sheds ? (holder->qps - before) / 2 : 0) && got_all;
}

static bool furnish(Holder* holder, struct ibv_context* context) {
  const Load* load = holder->load;
  holder->pd = ibv_alloc_pd(context);
  if (!holder->pd) return refused(holder, "ibv_alloc_pd");
  holder->cq = create_cq(context, load);
  if (!holder->cq) return refused(holder, load->wide_cqes ? "mlx5dv_create_cq" : "ibv_create_cq");
  holder->cq_uar = NULL;
  return repeat(add_pd, holder, load->pds) && repeat(add_qp, holder, load->qps) &&
         repeat(add_srq, holder, load->srqs) && repeat(add_ah, holder, load->ahs) &&
         repeat(add_mr, holder, load->mrs) && repeat(add_devx_cq, holder, load->devx_cqs) &&
         add_devx_qps(holder);
}

bool add_context(Holder* holder) {
  struct ibv_context* context = ibv_open_device(holder->device);
  if (!context) return refused(holder, "ibv_open_device");
  if (!holder->load->idle && !furnish(holder, context)) return false;
  holder->contexts++;
  return true;
}

static bool abandon_context(Holder* holder) {
  struct ibv_context* context = ibv_open_device(holder->device);
  if (!context) return refused(holder, "ibv_open_device");
  struct ibv_comp_channel* channel = ibv_create_comp_channel(context);
  const bool got_cq = channel && ibv_create_cq(context, (int)holder->load->cq_entries, NULL, channel, 0);
  if (!got_cq) refused(holder, channel ? "ibv_create_cq" : "ibv_create_comp_channel");
  ibv_close_device(context);
  return got_cq;
}

static struct ibv_device* find_device(struct ibv_device** list, const char* name) {
  for (; list && *list; list++) {
    if (strcmp(ibv_get_device_name(*list), name) == 0) return *list;
  }
  errno = ENODEV;
  return NULL;
}

bool add_load(Holder* holder, const Load* load) {
  holder->load = load;
  holder->memory = NULL;
  holder->device = find_device(holder->devices, load->device);
  if (!holder->device) return refused(holder, "ibv_get_device_list");
  return repeat(abandon_context, holder, load->reopenings) && repeat(add_context, holder, load->contexts);
}
