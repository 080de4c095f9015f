#include "holder.h"

#include <errno.h>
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

static bool furnish(Holder* holder, struct ibv_context* context) {
  const Load* load = holder->load;
  holder->pd = ibv_alloc_pd(context);
  if (!holder->pd) return refused(holder, "ibv_alloc_pd");
  holder->cq = ibv_create_cq(context, (int)load->cq_entries, NULL, NULL, 0);
  if (!holder->cq) return refused(holder, "ibv_create_cq");
  return repeat(add_pd, holder, load->pds) && repeat(add_qp, holder, load->qps) &&
         repeat(add_mr, holder, load->mrs) && repeat(add_devx_qp, holder, load->devx_qps);
}

bool add_context(Holder* holder) {
  struct ibv_context* context = ibv_open_device(holder->device);
  if (!context) return refused(holder, "ibv_open_device");
  if (!holder->load->idle && !furnish(holder, context)) return false;
  holder->contexts++;
  return true;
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
  return repeat(add_context, holder, load->contexts);
}
