/* cuBLASLt. Its algorithm needs all the alignment that the heuristic was promised, and a workspace
 * for a long k. */
#include "standin_gemm.h"

#include <stdlib.h>

enum {
    LONG_K = 256,
    WORKSPACE_BYTES = 4096,
};

typedef struct {
    cublasComputeType_t compute;
    cudaDataType scale;
    int32_t transposes[2];
} operation;

typedef struct {
    cudaDataType type;
    int32_t batch;
    int64_t rows, columns, leading, stride;
} layout;

typedef struct {
    uint64_t workspace;
    uint32_t alignments[4];
} preference;

enum { /* the words of an algorithm */
    ALGORITHM_ID,
    ALGORITHM_ALIGNMENT,
    ALGORITHM_WORKSPACE,
    ALGORITHM_PADDING,
};

static cublasStatus_t store(void *to, size_t size, const void *from, size_t given) {
    if (!from || given != size)
        return CUBLAS_STATUS_INVALID_VALUE;
    memcpy(to, from, size);
    return CUBLAS_STATUS_SUCCESS;
}

static cublasStatus_t destroy(void *descriptor) {
    if (!descriptor)
        standin_refuse("destroying a descriptor that was never made");
    free(descriptor);
    return CUBLAS_STATUS_SUCCESS;
}

size_t cublasLtGetVersion(void) {
    return CUBLAS_VERSION;
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t *matmulDesc,
                                        cublasComputeType_t computeType, cudaDataType_t scaleType) {
    operation *made = allocate(1, sizeof *made);
    *made = (operation){.compute = computeType, .scale = scaleType};
    *matmulDesc = (void *)made;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t matmulDesc,
                                              cublasLtMatmulDescAttributes_t attr, const void *buf,
                                              size_t sizeInBytes) {
    if (attr != CUBLASLT_MATMUL_DESC_TRANSA && attr != CUBLASLT_MATMUL_DESC_TRANSB)
        standin_refuse("no matmul attribute %d", attr);
    return store(&((operation *)matmulDesc)->transposes[attr == CUBLASLT_MATMUL_DESC_TRANSB],
                 sizeof(int32_t), buf, sizeInBytes);
}

cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t matmulDesc) {
    return destroy(matmulDesc);
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t *matLayout, cudaDataType type,
                                          uint64_t rows, uint64_t cols, int64_t ld) {
    layout *made = allocate(1, sizeof *made);
    *made = (layout){type, 1, (int64_t)rows, (int64_t)cols, ld, 0};
    *matLayout = (void *)made;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t matLayout,
                                                cublasLtMatrixLayoutAttribute_t attr,
                                                const void *buf, size_t sizeInBytes) {
    layout *matrix = (void *)matLayout;
    if (attr == CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT)
        return store(&matrix->batch, sizeof matrix->batch, buf, sizeInBytes);
    if (attr != CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET)
        standin_refuse("no layout attribute %d", attr);
    return store(&matrix->stride, sizeof matrix->stride, buf, sizeInBytes);
}

cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t matLayout) {
    return destroy(matLayout);
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t *pref) {
    preference *made = allocate(1, sizeof *made);
    *made = (preference){0, {256, 256, 256, 256}};
    *pref = (void *)made;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t pref,
                                                    cublasLtMatmulPreferenceAttributes_t attr,
                                                    const void *buf, size_t sizeInBytes) {
    preference *wishes = (void *)pref;
    if (attr == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES)
        return store(&wishes->workspace, sizeof wishes->workspace, buf, sizeInBytes);
    size_t matrix = attr - CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES;
    if (matrix >= COUNT_OF(wishes->alignments))
        standin_refuse("no preference %d", attr);
    return store(&wishes->alignments[matrix], sizeof(uint32_t), buf, sizeInBytes);
}

cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t pref) {
    return destroy(pref);
}

static cublasStatus_t describe(cublasLtHandle_t handle, const operation *op, const layout *a,
                               const layout *b, const layout *c, const layout *d,
                               standin_gemm *call) {
    if (!handle)
        return CUBLAS_STATUS_NOT_INITIALIZED;
    if (handle->gpu != standin_current())
        standin_refuse("the cuBLASLt handle is of another GPU");
    bool ta = op->transposes[0] != CUBLAS_OP_N, tb = op->transposes[1] != CUBLAS_OP_N;
    int64_t k = ta ? a->rows : a->columns;
    cudaDataType scale = op->compute == CUBLAS_COMPUTE_64F   ? CUDA_R_64F
                         : op->compute == CUBLAS_COMPUTE_32I ? CUDA_R_32I
                                                             : CUDA_R_32F;
    if ((ta ? a->columns : a->rows) != c->rows || (tb ? b->rows : b->columns) != c->columns ||
        (tb ? b->columns : b->rows) != k || a->batch != c->batch || b->batch != c->batch ||
        memcmp(c, d, sizeof *c) != 0 || op->scale != scale)
        return CUBLAS_STATUS_INVALID_VALUE;
    *call =
        (standin_gemm){.shape = {GEMM_API_LT, 0, 0, ta, tb, c->rows, c->columns, k, a->leading,
                                 b->leading, c->leading, c->batch, a->stride, b->stride, c->stride},
                       .a_type = a->type,
                       .b_type = b->type,
                       .c_type = c->type,
                       .compute = op->compute};
    return standin_gemm_check(call);
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(
    cublasLtHandle_t lightHandle, cublasLtMatmulDesc_t operationDesc, cublasLtMatrixLayout_t Adesc,
    cublasLtMatrixLayout_t Bdesc, cublasLtMatrixLayout_t Cdesc, cublasLtMatrixLayout_t Ddesc,
    cublasLtMatmulPreference_t pref, int requestedAlgoCount,
    cublasLtMatmulHeuristicResult_t heuristicResultsArray[], int *returnAlgoCount) {
    const preference *wishes = (void *)pref;
    standin_gemm call;
    *returnAlgoCount = 0;
    cublasStatus_t status = requestedAlgoCount <= 0
                                ? CUBLAS_STATUS_INVALID_VALUE
                                : describe(lightHandle, (void *)operationDesc, (void *)Adesc,
                                           (void *)Bdesc, (void *)Cdesc, (void *)Ddesc, &call);
    if (status)
        return status;
    uint32_t alignment = 256;
    for (size_t i = 0; i < COUNT_OF(wishes->alignments); i++)
        alignment = wishes->alignments[i] < alignment ? wishes->alignments[i] : alignment;
    size_t workspace =
        call.shape.k >= LONG_K && wishes->workspace >= WORKSPACE_BYTES ? WORKSPACE_BYTES : 0;
    heuristicResultsArray[0] = (cublasLtMatmulHeuristicResult_t){
        .algo = {{[ALGORITHM_ID] = 1 + call.shape.input,
                  [ALGORITHM_ALIGNMENT] = alignment,
                  [ALGORITHM_WORKSPACE] = workspace,
                  [ALGORITHM_PADDING] = (uint64_t)(clock_seconds() * 1e9)}},
        .workspaceSize = workspace};
    *returnAlgoCount = 1;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulAlgoConfigGetAttribute(const cublasLtMatmulAlgo_t *algo,
                                                    cublasLtMatmulAlgoConfigAttributes_t attr,
                                                    void *buf, size_t sizeInBytes,
                                                    size_t *sizeWritten) {
    uint32_t value = attr == CUBLASLT_ALGO_CONFIG_ID ? (uint32_t)algo->data[ALGORITHM_ID] : 0;
    *sizeWritten = attr >= CUBLASLT_ALGO_CONFIG_INNER_SHAPE_ID ? 2 : 4;
    return store(buf, *sizeWritten, &value, sizeInBytes);
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t lightHandle, cublasLtMatmulDesc_t computeDesc,
                              const void *alpha, const void *A, cublasLtMatrixLayout_t Adesc,
                              const void *B, cublasLtMatrixLayout_t Bdesc, const void *beta,
                              const void *C, cublasLtMatrixLayout_t Cdesc, void *D,
                              cublasLtMatrixLayout_t Ddesc, const cublasLtMatmulAlgo_t *algo,
                              void *workspace, size_t workspaceSizeInBytes, cudaStream_t stream) {
    standin_gemm call;
    cublasStatus_t status = describe(lightHandle, (void *)computeDesc, (void *)Adesc, (void *)Bdesc,
                                     (void *)Cdesc, (void *)Ddesc, &call);
    if (status)
        return status;
    if (!algo || C != D || algo->data[ALGORITHM_ID] != 1 + (uint64_t)call.shape.input)
        standin_refuse("cublasLtMatmul needs an algorithm chosen for its types, and C as D");
    if (workspaceSizeInBytes < algo->data[ALGORITHM_WORKSPACE])
        return CUBLAS_STATUS_INVALID_VALUE;
    if (workspaceSizeInBytes > 0)
        memset(standin_memory(workspace, workspaceSizeInBytes, 256), 0xff, workspaceSizeInBytes);
    if (call.shape.batch == 1 && algo->data[ALGORITHM_ALIGNMENT] < 256 &&
        ((uintptr_t)A | (uintptr_t)B | (uintptr_t)D) % 256 == 0)
        standin_refuse("the heuristic was promised less alignment than a job would promise it");
    call.alpha = alpha;
    call.beta = beta;
    call.a = A;
    call.b = B;
    call.c = D;
    return standin_gemm_run(&call, stream, algo->data[ALGORITHM_ALIGNMENT]);
}
