// An MPI program in which every rank sends to every other. It exits with 1 if wrong data arrived.
// With `hold`, each rank then prints its number and its pid, and keeps its connections until it is killed.
// SIGUSR1 then makes a rank send again. SIGUSR2 makes it send from a large new buffer, which has to be
// registered first, and exit with 1 if that fails.
// usage: alltoall [hold]
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { kMostRanks = 8, kBytes = 65536, kLargeBytes = 16 << 20 };

static char sent[kMostRanks][kBytes], received[kMostRanks][kBytes];

static void exchange(void) {
  MPI_Alltoall(sent, kBytes, MPI_BYTE, received, kBytes, MPI_BYTE, MPI_COMM_WORLD);
}

static void send_large(int peer) {
  static char large[kLargeBytes];
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  MPI_Request request;  // MPI_Send would copy the data.
  if (MPI_Isend(large, kLargeBytes, MPI_BYTE, peer, 0, MPI_COMM_WORLD, &request) != MPI_SUCCESS) _exit(1);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void hold(int rank, int ranks, const sigset_t* again) {
  MPI_Barrier(MPI_COMM_WORLD);  // A rank that sleeps no longer answers those that are behind it.
  printf("%d %d\n", rank, getpid());
  (void)fflush(stdout);
  for (int number = 0; sigwait(again, &number) == 0;) {
    if (number == SIGUSR1) exchange();
    if (number == SIGUSR2) send_large((rank + 1) % ranks);
  }
}

int main(int argc, char** argv) {
  int rank = 0;
  int ranks = 0;
  sigset_t again;
  sigemptyset(&again);
  sigaddset(&again, SIGUSR1);
  sigaddset(&again, SIGUSR2);
  sigprocmask(SIG_BLOCK, &again, NULL);  // Before MPI starts threads, which inherit this.
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  if (ranks > kMostRanks) return MPI_Abort(MPI_COMM_WORLD, 2);

  memset(sent, rank + 1, sizeof sent);
  exchange();
  int wrong = 0;
  for (int peer = 0; peer < ranks; peer++) wrong |= received[peer][kBytes - 1] != peer + 1;
  if (!wrong && argc == 2 && strcmp(argv[1], "hold") == 0) hold(rank, ranks, &again);
  MPI_Finalize();
  return wrong;
}
