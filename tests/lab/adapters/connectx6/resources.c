// What the firmware holds: a pool of numbered resources for each kind.
#include "adapter.h"

static const struct {
  const char* name;
  uint32_t first, end;  // the numbers handed out; properties give the missing ones
} kinds[KINDS] = {
    [UAR] = {"uar"},
    [UCTX] = {"uctx", 1, 0xffff},
    [PD] = {"pd", 1, 1 << 23},
    [CQ] = {"cq", 1},
    [QP] = {"qp", 2},  // 0 and 1 are the management QPs
    [SRQ] = {"srq", 1, 1 << 22},
    [XRC_SRQ] = {"xrc_srq", 1 << 22, 1 << 23},
    [MKEY] = {"mkey", 2},  // 1 is the reserved lkey
    [UMEM] = {"umem", 1, 1 << 24},
    [SQ] = {"sq", 1 << 23, 1 << 24},  // clear of the QPs, because a doorbell may name either
    [EQ] = {"eq", 1, 256},
    [XRCD] = {"xrcd", 1, 1 << 24},
    [TD] = {"transport_domain", 1, 1 << 16},
    [Q_COUNTER] = {"q_counter", 1, 256},
};

Resource* find(Adapter* a, Kind kind, uint32_t id) {
  return g_hash_table_lookup(a->pools[kind].live, GUINT_TO_POINTER(id));
}

static void free_resource(void* resource) { g_free(((Resource*)resource)->box), g_free(resource); }

uint64_t receive_bytes(const u8* qpc) {
  return GET(qpc, qpc, rq_type) ? 0 : 16ull << GET(qpc, qpc, log_rq_stride) << GET(qpc, qpc, log_rq_size);
}

unsigned cqe_bytes(const u8* cqc) { return GET(cqc, cqc, cqe_sz) ? 128 : 64; }

uint64_t buffer_bytes(Kind kind, const u8* box) {
  const u8 *qpc = QPC(box), *cqc = CQC(box), *wq = RMP_WQ(box);
  switch (kind) {
    case QP:
      return receive_bytes(qpc) + (GET(qpc, qpc, no_sq) ? 0 : 64ull << GET(qpc, qpc, log_sq_size));
    case CQ:
      return (uint64_t)cqe_bytes(cqc) << GET(cqc, cqc, log_cq_size);
    case SRQ:
      return 1ull << GET(wq, wq, log_wq_stride) << GET(wq, wq, log_wq_sz);
    default:
      return 0;
  }
}

// The kernel marks a queue that comes through DEVX as lying in a umem. Others come with a list of pages.
bool is_devx(Kind kind, const u8* box) {
  return (kind == QP && GET(create_qp_in, box, wq_umem_valid)) ||
         (kind == CQ && GET(create_cq_in, box, cq_umem_valid)) ||
         (kind == SRQ && GET(wq, RMP_WQ(box), wq_umem_valid));
}

void keep(Resource* r, const Command* c) {
  r->size = MAX(c->in_size, BYTES(create_qp_in));  // the longest fixed part that is read back
  r->box = memcpy(g_realloc(r->box, r->size), c->in, r->size);
}

// Numbers go round, so that a freed one is not reused at once. -1: none is left.
static int64_t choose_number(Adapter* a, const Command* c) {
  uint32_t management = GET(qpc, QPC(c->in), st) - MLX5_QPC_ST_QP0;
  if (c->kind == QP && management < 2) return find(a, QP, management) ? -1 : (int64_t)management;
  Pool* pool = &a->pools[c->kind];
  for (uint32_t tried = pool->first; tried < pool->end; tried++) {
    if (pool->next < pool->first || pool->next >= pool->end) pool->next = pool->first;
    uint32_t number = pool->next++ << pool->shift;
    if (!find(a, c->kind, number)) return number;
  }
  return -1;
}

int create(Adapter* a, Command* c) {
  Kind kind = c->kind;
  Pool* pool = &a->pools[kind];
  int64_t id = choose_number(a, c);
  if (id < 0) return LIMITS_EXCEEDED;
  Resource* r = g_new0(Resource, 1);
  r->id = id;
  keep(r, c);
  g_hash_table_insert(pool->live, GUINT_TO_POINTER(r->id), r);
  pool->bytes += buffer_bytes(kind, r->box);
  pool->devx += is_devx(kind, r->box);
  if (kind == QP) SET(qpc, QPC(r->box), state, RST), request_pages(a);
  uint64_t events = kind == EQ ? GET(create_eq_in, r->box, event_bitmask[0]) : 0;
  if (events & BIT(EVENT_COMMAND)) a->command_eq = r->id;
  if (events & BIT(EVENT_PAGES)) a->page_eq = r->id;
  SET(create_qp_out, c->out, qpn, r->id);
  return OK;
}

int destroy(Adapter* a, Command* c) {
  Resource* r = find(a, c->kind, c->id);
  if (!r) return BAD_RESOURCE;
  a->pools[c->kind].bytes -= buffer_bytes(c->kind, r->box);
  a->pools[c->kind].devx -= is_devx(c->kind, r->box);
  if (c->kind == EQ && c->id == a->command_eq) a->command_eq = 0;
  if (c->kind == EQ && c->id == a->page_eq) a->page_eq = 0;
  g_hash_table_remove(a->pools[c->kind].live, GUINT_TO_POINTER(c->id));
  if (c->kind == QP) request_pages(a);
  return OK;
}

int query(Adapter* a, Command* c) {
  Resource* r = find(a, c->kind, c->id);
  if (!r) return BAD_RESOURCE;
  memcpy(c->out + 16, r->box + 16, MIN(r->size, MAX(c->out_size, 16)) - 16);
  return OK;
}

// A driver's first command: forget what an earlier one left.
int enable(Adapter* a, Command* c) {
  for (Kind kind = 0; kind < KINDS; kind++)
    g_hash_table_remove_all(a->pools[kind].live), a->pools[kind].bytes = a->pools[kind].devx = 0;
  a->command_eq = a->page_eq = 0;
  g_array_set_size(a->pages, 0), a->awaits_pages = false;
  return OK;
}

// ALLOC_UAR hands out a whole page of the host's size. Its number is its place in BAR0, counted in such
// pages, or with uar_4k in steps of 4 KiB (uar2pfn in the kernel's mlx5/core/uar.c).
void size_uar_pool(Adapter* a) {
  Pool* pool = &a->pools[UAR];
  pool->first = a->reserved_uars;
  pool->end = MAX(pool->first, a->bar_size / PAGE >> a->log_uar_page);
  pool->shift = a->uar_4k ? a->log_uar_page : 0;
}

void init_pools(Adapter* a) {
  for (Kind kind = 0; kind < KINDS; kind++)
    a->pools[kind] =
        (Pool){g_hash_table_new_full(NULL, NULL, NULL, free_resource), kinds[kind].first, kinds[kind].end};
  size_uar_pool(a);
  a->pools[QP].end = 1u << a->log_max_qp;
  a->pools[CQ].end = 1u << a->log_max_cq;
  a->pools[MKEY].end = 1u << a->log_max_mkey;
}

void write_ledger(Adapter* a) {
  ledger_set(&a->ledger, "uar", "_capacity", a->pools[UAR].end - a->pools[UAR].first);
  ledger_set(&a->ledger, "firmware", "_pages", a->pages->len);
  for (Kind kind = 0; kind < KINDS; kind++) {
    const Pool* pool = &a->pools[kind];
    ledger_set(&a->ledger, kinds[kind].name, "s", g_hash_table_size(pool->live));
    if (kind != CQ && kind != QP && kind != SRQ) continue;
    ledger_set(&a->ledger, kinds[kind].name, "_bytes", pool->bytes);
    ledger_set(&a->ledger, kinds[kind].name, "s_devx", pool->devx);
  }
  ledger_write(&a->ledger);
}
