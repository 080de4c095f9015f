// One of two ranks of a Gloo program, which sum their numbers over RDMA. It exits with 1 if the sum is wrong.
// usage: allreduce RANK DEVICE GID_INDEX MEETING_FOLDER
#include <gloo/allreduce_ring.h>
#include <gloo/rendezvous/context.h>
#include <gloo/rendezvous/file_store.h>
#include <gloo/transport/ibverbs/device.h>

#include <cstdlib>
#include <memory>
#include <string>

int main(int argc, char** argv) {
  if (argc != 5) return 2;
  const int rank = std::stoi(argv[1]);
  auto device = gloo::transport::ibverbs::CreateDevice({argv[2], 1, std::stoi(argv[3])});
  gloo::rendezvous::FileStore store(argv[4]);
  const auto context = std::make_shared<gloo::rendezvous::Context>(rank, 2);
  context->connectFullMesh(store, device);

  int sum = rank + 20;
  gloo::AllreduceRing<int> allreduce(context, {&sum}, 1);
  allreduce.run();
  store.set("done" + std::to_string(rank), {'y'});
  store.wait({"done0", "done1"});
  // Not a return: the algorithm's destructor throws if Gloo's thread has yet to poll the last completion.
  std::exit(sum == 41 ? 0 : 1);
}
