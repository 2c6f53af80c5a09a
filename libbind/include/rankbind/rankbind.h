/* The C interface, for C and Fortran programs. bind.hpp describes what each call does. */
#pragma once

#include "rankbind/export.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Results. After any but RANKBIND_OK the process is as it was. */
enum {
  RANKBIND_OK = 0,
  RANKBIND_BAD_INPUT = 1, /* An argument, a variable or the topology file is wrong. */
  RANKBIND_FAILED = 2,    /* Discovery or binding failed. */
  RANKBIND_MISMATCH = 3   /* From rankbind_check: the binding is not the expected one. */
};

/* Flags, to be combined with |. */
enum {
  RANKBIND_CPU = 1,
  RANKBIND_MEMORY = 2,
  RANKBIND_NETWORK = 4,
  RANKBIND_VERIFY = 8,
  RANKBIND_ALL = 15
};

/* As a GPU id: the first GPU of the mask. */
enum { RANKBIND_FROM_MASK = -1 };

/* Binds this process near a GPU. */
RANKBIND_API int rankbind_bind(int gpu_id, int flags);

/* Takes this rank's own share. Unless `device` is null, it gets the ordinal of the rank's GPU, for
 * cudaSetDevice, or -1 if the rank has none. */
RANKBIND_API int rankbind_bind_rank(int flags, int* device);

/* Whether the resources in `flags` are bound as rankbind_bind would bind them. */
RANKBIND_API int rankbind_check(int gpu_id, int flags);

/* The cause of this thread's last failure, or else the warnings of its last call, one to a line.
 * Never null. It is valid until the thread's next call. */
RANKBIND_API const char* rankbind_message(void);

#ifdef __cplusplus
}
#endif
