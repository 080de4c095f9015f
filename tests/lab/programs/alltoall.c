// An MPI program in which every rank sends to every other. It exits with 1 if wrong data arrived.
#include <mpi.h>
#include <string.h>

enum { kMostRanks = 8, kBytes = 65536 };

static char sent[kMostRanks][kBytes], received[kMostRanks][kBytes];

int main(int argc, char** argv) {
  int rank = 0;
  int ranks = 0;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  if (ranks > kMostRanks) return MPI_Abort(MPI_COMM_WORLD, 2);

  memset(sent, rank + 1, sizeof sent);
  MPI_Alltoall(sent, kBytes, MPI_BYTE, received, kBytes, MPI_BYTE, MPI_COMM_WORLD);
  MPI_Finalize();
  for (int peer = 0; peer < ranks; peer++) {
    if (received[peer][kBytes - 1] != peer + 1) return 1;
  }
  return 0;
}
