#include "train/mpi_module.h"

#include <mpi.h>

#include <cstdlib>

namespace {

// Finalising waits for the other ranks. A rank that fails must leave without it: the launcher then
// stops the others, which may be waiting for its next gradient.
void finish(int exit_status, void*) {
  int finished = 0;
  MPI_Finalized(&finished);
  if (exit_status == 0 && finished == 0) MPI_Finalize();
}

void start(int* rank, int* ranks) {
  int started = 0;
  MPI_Initialized(&started);
  if (started == 0) {
    int provided = 0;
    MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &provided);
    on_exit(finish, nullptr);
  }
  MPI_Comm_rank(MPI_COMM_WORLD, rank);
  MPI_Comm_size(MPI_COMM_WORLD, ranks);
}

void all_to_all(const void* pieces, int bytes, void* received) {
  MPI_Alltoall(pieces, bytes, MPI_BYTE, received, bytes, MPI_BYTE, MPI_COMM_WORLD);
}

void all_gather(const void* piece, int bytes, void* received) {
  MPI_Allgather(piece, bytes, MPI_BYTE, received, bytes, MPI_BYTE, MPI_COMM_WORLD);
}

}  // namespace

const dlcore_mpi_functions dlcore_mpi_1 = {start, all_to_all, all_gather};
