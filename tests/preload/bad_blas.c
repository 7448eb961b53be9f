/* Wraps column-major cblas_sgemm and cblas_dgemm, and spoils their results.
 *
 *   BAD_BLAS          flip (one bit), nan, value (writes 1234.5), or skip (computes nothing)
 *   BAD_BLAS_CALL     the one call to spoil, counted from 0 in each process; default: all
 *   BAD_BLAS_FIRST    calls before this one are left alone
 *   BAD_BLAS_BIT      for flip; default 0
 *   BAD_BLAS_ELEMENT  counted down the columns of C, and wrapped; default 0
 *   BAD_BLAS_ONCE     a file: only the process that creates it spoils a call, so a retest is clean
 *   BAD_BLAS_LOG      a file that gets "m n k" for every call */
#include <cblas.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static long number(const char *variable, long otherwise) {
    const char *text = getenv(variable);
    return text ? strtol(text, NULL, 10) : otherwise;
}

static void log_call(int m, int n, int k) {
    const char *path = getenv("BAD_BLAS_LOG");
    int file = path ? open(path, O_WRONLY | O_CREAT | O_APPEND, 0600) : -1;
    if (path && (dprintf(file, "%d %d %d\n", m, n, k) < 0 || close(file) != 0))
        abort();
}

/* "" for a call that is left alone. */
static const char *fault_of_call(int m, int n, int k) {
    static long calls;
    long call = calls++;
    log_call(m, n, k);
    const char *fault = getenv("BAD_BLAS"), *once = getenv("BAD_BLAS_ONCE");
    if (!fault || number("BAD_BLAS_CALL", call) != call || call < number("BAD_BLAS_FIRST", 0))
        return "";
    return !once || close(open(once, O_WRONLY | O_CREAT | O_EXCL, 0600)) == 0 ? fault : "";
}

static void spoil(const char *fault, void *c, size_t size, long m, long n, long ldc) {
    long element = number("BAD_BLAS_ELEMENT", 0) % (m * n), bit = number("BAD_BLAS_BIT", 0);
    unsigned char *bytes = (unsigned char *)c + (element / m * ldc + element % m) * size;
    double wide = strcmp(fault, "nan") == 0 ? NAN : 1234.5;
    float narrow = (float)wide;
    if (strcmp(fault, "flip") == 0)
        bytes[bit / 8] ^= 1 << bit % 8;
    else if (strcmp(fault, "nan") == 0 || strcmp(fault, "value") == 0)
        memcpy(bytes, size == sizeof wide ? (void *)&wide : (void *)&narrow, size);
}

void cblas_sgemm(const enum CBLAS_ORDER Order, const enum CBLAS_TRANSPOSE TransA,
                 const enum CBLAS_TRANSPOSE TransB, const blasint M, const blasint N,
                 const blasint K, const float alpha, const float *A, const blasint lda,
                 const float *B, const blasint ldb, const float beta, float *C, const blasint ldc) {
    __typeof__(cblas_sgemm) *real = dlsym(RTLD_NEXT, "cblas_sgemm");
    const char *fault = fault_of_call(M, N, K);
    if (strcmp(fault, "skip") != 0)
        real(Order, TransA, TransB, M, N, K, alpha, A, lda, B, ldb, beta, C, ldc);
    spoil(fault, C, sizeof *C, M, N, ldc);
}

void cblas_dgemm(const enum CBLAS_ORDER Order, const enum CBLAS_TRANSPOSE TransA,
                 const enum CBLAS_TRANSPOSE TransB, const blasint M, const blasint N,
                 const blasint K, const double alpha, const double *A, const blasint lda,
                 const double *B, const blasint ldb, const double beta, double *C,
                 const blasint ldc) {
    __typeof__(cblas_dgemm) *real = dlsym(RTLD_NEXT, "cblas_dgemm");
    const char *fault = fault_of_call(M, N, K);
    if (strcmp(fault, "skip") != 0)
        real(Order, TransA, TransB, M, N, K, alpha, A, lda, B, ldb, beta, C, ldc);
    spoil(fault, C, sizeof *C, M, N, ldc);
}
