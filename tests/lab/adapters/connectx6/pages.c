// The host's memory that the firmware borrows: some to start with, and some for each QP. It is never touched.
#include "adapter.h"

// One request is open at a time, and its answer brings the next, so a burst of QPs takes few commands.
void request_pages(Adapter* a) {
  enum { MOST = 1 << 15 };  // the driver takes back no more than 50,000 at once
  int64_t wanted = a->boot_pages + (int64_t)a->pages_per_qp * g_hash_table_size(a->pools[QP].live);
  int64_t missing = wanted - a->pages->len;
  if (!missing || !a->page_eq || a->awaits_pages) return;
  a->awaits_pages = true;
  post_event(a, a->page_eq, EVENT_PAGES, CLAMP(missing, -MOST, MOST));
}

int query_pages(Adapter* a, Command* c) {
  if (c->modifier == MLX5_QUERY_PAGES_IN_OP_MOD_BOOT_PAGES)
    SET(query_pages_out, c->out, num_pages, a->boot_pages);
  return OK;
}

int manage_pages(Adapter* a, Command* c) {
  size_t count = GET(manage_pages_in, c->in, input_num_entries);
  a->awaits_pages = false;
  switch (c->modifier) {
    case MLX5_MANAGE_PAGES_IN_OP_MOD_ALLOCATION_SUCCESS:
      if (BYTES(manage_pages_in) + 8 * count > c->in_size) return BAD_PARAMETER;
      g_array_append_vals(a->pages, PTR(manage_pages_in, c->in, pas), count);
      break;
    case MLX5_MANAGE_PAGES_IN_OP_MOD_HCA_RETURN_PAGES:
      if (BYTES(manage_pages_out) + 8 * count > c->out_size) return BAD_PARAMETER;
      count = MIN(count, a->pages->len);
      SET(manage_pages_out, c->out, output_num_entries, count);
      memcpy(PTR(manage_pages_out, c->out, pas), a->pages->data + 8 * (a->pages->len - count), 8 * count);
      g_array_set_size(a->pages, a->pages->len - count);
      break;
    default:
      return OK;  // the host has none to give: ask again when a QP comes or goes
  }
  request_pages(a);
  return OK;
}
