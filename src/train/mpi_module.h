// Between the library and dlcore/mpi.so, so that loading dlcore neither loads nor starts MPI.
// MPI's default error handler ends the whole job with a message, so nothing here returns an error.
#pragma once

#include "dlcore.h"

extern "C" {

struct dlcore_mpi_functions {
  // Initialises MPI unless the program already has.
  void (*start)(int* rank, int* ranks);
  // Rank r gets the r-th piece of `bytes` bytes from each rank.
  void (*all_to_all)(const void* pieces, int bytes, void* received);
  // Every rank gets each rank's piece.
  void (*all_gather)(const void* piece, int bytes, void* received);
};

// The name changes whenever the table does.
DLCORE_API extern const dlcore_mpi_functions dlcore_mpi_1;
}
