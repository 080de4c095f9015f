// Is refused by one peer, and then accepts a connection on an rdma_cm id with the same number. It makes that
// connection itself, from the peer's address.
// usage: refused_then_called OWN_ADDRESS PEER_ADDRESS
#include <arpa/inet.h>
#include <rdma/rdma_cma.h>
#include <stdio.h>
#include <stdlib.h>

enum { kPort = 7190, kPatienceMs = 20000 };

static struct rdma_event_channel* channel;
static struct rdma_conn_param without_qp = {.qp_num = 0x4321};

static void must(int result, const char* call) {
  if (result == 0) return;
  perror(call);
  exit(2);
}

static struct sockaddr_in address_of(const char* text) {
  return (struct sockaddr_in){.sin_family = AF_INET, .sin_port = htons(kPort), .sin_addr = {inet_addr(text)}};
}

static struct rdma_cm_id* new_id(void) {
  struct rdma_cm_id* id = NULL;
  must(rdma_create_id(channel, &id, NULL, RDMA_PS_TCP), "rdma_create_id");
  return id;
}

static struct rdma_cm_id* await(enum rdma_cm_event_type wanted) {
  struct rdma_cm_event* event = NULL;
  must(rdma_get_cm_event(channel, &event), "rdma_get_cm_event");
  must(event->event != wanted, rdma_event_str(event->event));
  struct rdma_cm_id* id = event->id;
  rdma_ack_cm_event(event);
  return id;
}

static void call(struct rdma_cm_id* id, struct sockaddr_in own, struct sockaddr_in peer) {
  own.sin_port = 0;
  must(rdma_resolve_addr(id, (struct sockaddr*)&own, (struct sockaddr*)&peer, kPatienceMs),
       "rdma_resolve_addr");
  await(RDMA_CM_EVENT_ADDR_RESOLVED);
  must(rdma_resolve_route(id, kPatienceMs), "rdma_resolve_route");
  await(RDMA_CM_EVENT_ROUTE_RESOLVED);
  must(rdma_connect(id, &without_qp), "rdma_connect");
}

int main(int argc, char** argv) {
  if (argc != 3 || !(channel = rdma_create_event_channel())) return 2;
  struct sockaddr_in own = address_of(argv[1]);
  struct rdma_cm_id* listener = new_id();
  must(rdma_bind_addr(listener, (struct sockaddr*)&own) || rdma_listen(listener, 1), "listening");
  struct rdma_cm_id* caller = new_id();

  struct rdma_cm_id* refused = new_id();
  call(refused, own, address_of(argv[2]));
  must(rdma_destroy_id(await(RDMA_CM_EVENT_REJECTED)), "rdma_destroy_id");

  call(caller, address_of(argv[2]), own);
  must(rdma_accept(await(RDMA_CM_EVENT_CONNECT_REQUEST), &without_qp), "rdma_accept");
  must(rdma_establish(await(RDMA_CM_EVENT_CONNECT_RESPONSE)), "rdma_establish");
  await(RDMA_CM_EVENT_ESTABLISHED);
  return 0;
}
