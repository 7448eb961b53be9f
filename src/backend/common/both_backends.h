/* Element-wise arithmetic is written once, in this folder, as functions that both back ends
 * compile. */
#ifndef BACKEND_BOTH_BACKENDS_H
#define BACKEND_BOTH_BACKENDS_H

#ifdef __CUDACC__
#define BOTH_BACKENDS static inline __host__ __device__
#else
#define BOTH_BACKENDS static inline
#endif

#endif
