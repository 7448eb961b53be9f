/* How fast `culprit explain` reads logs of several kinds, and in how much memory.
 * usage: explain-speed [MEGABYTES]   of each kind; 500 by default */
#include "explain.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <time.h>

enum {
    BLOCK_BYTES = 16 << 20,
    READ_BYTES = 1 << 16,
};

static void training(text_buffer *log, unsigned i) {
    text_append(
        log,
        "[rank%u]: 2025-03-01 10:%02u:%02u INFO step %u | loss: %.4f | lr 3.0e-04 | grad norm "
        "%.3f | tokens/s %u\n",
        i % 512, i / 60 % 60, i % 60, i, 1 + i % 997 / 500.0, i % 89 / 40.0, 9000 + i % 731);
}

static void training_after_an_error(text_buffer *log, unsigned i) {
    if (i == 0)
        text_append(log, "Traceback (most recent call last):\nTimeoutError: the metrics server\n");
    training(log, i);
}

static void nccl_info(text_buffer *log, unsigned i) {
    text_append(log, "h100-%03u:%u:%u [%u] NCCL INFO ", i / 8 % 512, 4000 + i % 8, 5000 + i % 97,
                i % 8);
    if (i % 50 == 0)
        text_append(log, "comm 0x55d0c8a0 rank %u nranks 4096 cudaDev 0 - Init COMPLETE\n",
                    i % 4096);
    else
        text_append(log, "Channel %02u/0 : %u[1] -> %u[2] [send] via NET/IB/3/GDRDMA\n", i % 32,
                    i % 4096, (i + 1) % 4096);
}

static void progress_bars(text_buffer *log, unsigned i) {
    text_append(
        log,
        "\r\033[32mEpoch 3\033[0m: %2u%%|████████▌         | %u/90000 [12:44<41:03, 4.1it/s, "
        "loss=0.%03u]",
        i % 100, i, i % 1000);
}

static void assertions(text_buffer *log, unsigned i) {
    text_append(log,
                "%u: ../aten/src/ATen/native/cuda/Indexing.cu:1289: indexSelectLargeIndex: block: "
                "[%u,0,0], thread: [%u,0,0] Assertion `srcIndex < srcSelectDimSize` failed.\n",
                i % 64, i / 128, i % 128);
}

static void tracebacks(text_buffer *log, unsigned i) {
    text_append(log, "[rank%u]: Traceback (most recent call last):\n", i % 512);
    for (unsigned frame = 0; frame < 12; frame++)
        text_append(
            log,
            "[rank%u]:   File \"/opt/venv/lib/python3.11/site-packages/torch/nn/module.py\", "
            "line %u, in _call_impl\n[rank%u]:     return forward_call(*args, **kwargs)\n",
            i % 512, 1500 + frame, i % 512);
    text_append(log,
                "[rank%u]: RuntimeError: CUDA error: an illegal memory access was encountered\n",
                i % 512);
}

static void out_of_memory(text_buffer *log, unsigned i) {
    text_append(log,
                "[rank%u]: torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB. "
                "GPU %u has a "
                "total capacity of 79.11 GiB of which 1.20 GiB is free. Including non-PyTorch "
                "memory, this process "
                "has 77.90 GiB memory in use. Of the allocated memory 76.50 GiB is allocated by "
                "PyTorch, and 0.51 GiB is "
                "reserved by PyTorch but unallocated.\n",
                i % 512, i % 8);
}

static void timeouts(text_buffer *log, unsigned i) {
    text_append(
        log,
        "[rank%u]:[E301 10:00:00.000000000 ProcessGroupNCCL.cpp:616] [Rank %u] Watchdog caught "
        "collective operation timeout: WorkNCCL(SeqNum=80, OpType=ALLREDUCE, NumelIn=4096, "
        "NumelOut=4096, Timeout(ms)=600000) ran for 600020 milliseconds before timing out.\n",
        i, i);
}

static void gemm_calls(text_buffer *log, unsigned i) {
    unsigned n = 8 + 8 * (i % 300);
    text_append(
        log,
        "[2025-03-01 10:00:00][cublasLt][77][Trace][cublasLtMatmul] A=0X7F00 Adesc=[type=R_16BF "
        "rows=768 cols=2304 ld=768] B=0X7F10 Bdesc=[type=R_16BF rows=768 cols=%u ld=768] C=0X7F20 "
        "Cdesc=[type=R_16BF rows=2304 cols=%u ld=2304] D=0X7F20 Ddesc=[type=R_16BF rows=2304 "
        "cols=%u "
        "ld=2304] computeDesc=[computeType=COMPUTE_32F scaleType=R_32F transa=OP_T] "
        "algo=[algoId=66 "
        "tile=MATMUL_TILE_128x128] workSpace=0X0 workSpaceSizeInBytes=0 beta=0 stream=0X0\n",
        n, n, n);
}

static void one_line(text_buffer *log, unsigned i) {
    text_append(log, "step %u took %u ms; ", i, i % 977);
}

static void random_bytes(text_buffer *log, unsigned i) {
    uint64_t word = hash_bytes(1, &i, sizeof i);
    text_append_bytes(log, &word, sizeof word);
}

static double processor_seconds(void) {
    return (double)clock() / CLOCKS_PER_SEC;
}

static void measure(const char *name, void (*write)(text_buffer *, unsigned), double bytes) {
    text_buffer log = {0};
    for (unsigned i = 0; log.length < BLOCK_BYTES; i++)
        write(&log, i);
    double began = processor_seconds(), fed = 0;
    explain_reader *reader = explain_open();
    explain_begin(reader, name, -1);
    for (size_t at = 0; fed < bytes; at = (at + READ_BYTES) % BLOCK_BYTES) {
        explain_feed(reader, log.text + at, READ_BYTES);
        fed += READ_BYTES;
    }
    explanation found = explain_conclude(reader);
    printf("%-26s %6.0f MB/s  %s\n", name, fed / 1e6 / (processor_seconds() - began),
           cause_name(found.cause));
    explanation_free(&found);
    explain_close(reader);
    free(log.text);
}

int main(int argc, char **argv) {
    double bytes = 1e6 * (argc > 1 ? strtod(argv[1], NULL) : 500);
    if (!(bytes > 0)) {
        fputs("usage: explain-speed [MEGABYTES]\nexample: explain-speed 5000\n", stderr);
        return EXIT_USAGE;
    }
    measure("training", training, bytes);
    measure("training after an error", training_after_an_error, bytes);
    measure("NCCL_DEBUG=INFO", nccl_info, bytes);
    measure("progress bars", progress_bars, bytes);
    measure("nothing but assertions", assertions, bytes);
    measure("nothing but tracebacks", tracebacks, bytes);
    measure("nothing but out of memory", out_of_memory, bytes);
    measure("nothing but timeouts", timeouts, bytes);
    measure("cuBLASLt calls", gemm_calls, bytes);
    measure("one line", one_line, bytes);
    measure("random bytes", random_bytes, bytes);
    struct rusage usage;
    if (getrusage(RUSAGE_SELF, &usage) != 0)
        return EXIT_FAIL;
    printf("peak memory %.0f MiB, with this program's own 16 MiB of log\n",
           (double)usage.ru_maxrss / 1024);
    return EXIT_PASS;
}
