/* A program for the CUDA runtime and cuBLAS, ported. The comments show the calls that it had. It needs a GPU.
 *
 * Several threads share one handle. Each copies, multiplies and copies back on its own default stream, and then does so
 * again from a CUDA graph.
 *
 *     nvcc csrc/ported.c $(pkg-config --cflags --libs cute) -o ported && ./ported
 */

#include <cuda_runtime_api.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <threads.h>

#include "cute.h" /* <cublas_v2.h> */

enum { M = 301, N = 200, K = 1000, THREADS = 4 };

/* Column-major. A is stored transposed. */
typedef struct {
    float a[M][K], b[N][K], c[N][M];
} Operands;

static cute_handle handle; /* cublasHandle_t */

static void require(int holds, const char *message) {
    if (!holds) {
        fprintf(stderr, "error: %s\n", message);
        exit(EXIT_FAILURE);
    }
}

static void check_cuda(cudaError_t status) { require(status == cudaSuccess, cudaGetErrorString(status)); }

static void check(cute_status status) { require(status == CUTE_SUCCESS, cute_last_error()); }

static void queue(Operands *host, Operands *device) {
    const float alpha = 2, beta = 0;
    check_cuda(cudaMemcpyAsync(device, host, sizeof *host, cudaMemcpyHostToDevice, cudaStreamPerThread));
    /* cublasGemmEx(handle, CUBLAS_OP_T, CUBLAS_OP_N, ..., CUDA_R_32F, M, CUBLAS_COMPUTE_32F_FAST_TF32, CUBLAS_GEMM_DEFAULT) */
    check(cute_gemm(handle, CUTE_OP_T, CUTE_OP_N, M, N, K, &alpha, device->a, CUTE_F32, K, device->b, CUTE_F32, K, &beta,
                    device->c, CUTE_F32, M, CUTE_COMPUTE_TF32));
    check_cuda(cudaMemcpyAsync(host->c, device->c, sizeof host->c, cudaMemcpyDeviceToHost, cudaStreamPerThread));
}

/* Small whole numbers, so that the result is exact. */
static void fill(Operands *host, int seed) {
    for (int i = 0; i < M * K; i++) host->a[i / K][i % K] = (float)((i + seed) % 7 - 3);
    for (int i = 0; i < N * K; i++) host->b[i / K][i % K] = (float)((i + seed) % 11 - 5);
    memset(host->c, 0xff, sizeof host->c);
}

static void verify(const Operands *host) {
    check_cuda(cudaStreamSynchronize(cudaStreamPerThread));
    for (int i = 0; i < M * N; i++) {
        float sum = 0;
        for (int step = 0; step < K; step++) sum += host->a[i % M][step] * host->b[i / M][step];
        require(host->c[i / M][i % M] == 2 * sum, "the product is wrong");
    }
}

static int work(void *seed) {
    Operands *host, *device;
    check_cuda(cudaMallocHost((void **)&host, sizeof *host));
    check_cuda(cudaMalloc((void **)&device, sizeof *device));
    fill(host, *(int *)seed);
    queue(host, device);
    verify(host);

    cudaGraph_t graph;
    cudaGraphExec_t executable;
    check_cuda(cudaStreamBeginCapture(cudaStreamPerThread, cudaStreamCaptureModeThreadLocal));
    queue(host, device);
    check_cuda(cudaStreamEndCapture(cudaStreamPerThread, &graph));
    check_cuda(cudaGraphInstantiate(&executable, graph, 0));
    fill(host, *(int *)seed + THREADS);
    check_cuda(cudaGraphLaunch(executable, cudaStreamPerThread));
    verify(host);

    check_cuda(cudaGraphExecDestroy(executable));
    check_cuda(cudaGraphDestroy(graph));
    check_cuda(cudaFree(device));
    check_cuda(cudaFreeHost(host));
    return 0;
}

int main(void) {
    check(cute_create(&handle, "cuda"));                 /* cublasCreate(&handle) */
    check(cute_set_stream(handle, cudaStreamPerThread)); /* cublasSetStream */

    thrd_t threads[THREADS];
    int seeds[THREADS];
    for (int i = 0; i < THREADS; i++) {
        seeds[i] = i;
        require(thrd_create(&threads[i], work, &seeds[i]) == thrd_success, "a thread did not start");
    }
    for (int i = 0; i < THREADS; i++) thrd_join(threads[i], NULL);

    check(cute_destroy(handle)); /* cublasDestroy */
    printf("%d threads got the %dx%dx%d product right, directly and from a graph\n", THREADS, M, N, K);
    return EXIT_SUCCESS;
}
