"""C programs that really use MXNet and CUDA, linked against the real libraries."""

from pathlib import Path

from lab import upstream
from lab.pe import mingw

EXAMPLE = Path(__file__).parents[2] / "recipes" / "myapp"
CUDA_WHEELS = {
    "cudnn==9.5.1.17": ("nvidia-cudnn-cu12==9.5.1.17", "cudnn64_9.dll"),
    "cublas==12.6.4.1": ("nvidia-cublas-cu12==12.6.4.1", "cublas64_12.dll"),
    "nvrtc==12.6.85": ("nvidia-cuda-nvrtc-cu12==12.6.85", "nvrtc64_120_0.dll"),
}

MXNET = r"""
#include <stdio.h>
int MXNDArrayCreate(const unsigned *, unsigned, int, int, int, void **);
int MXNDArraySyncCopyFromCPU(void *, const void *, size_t);
int MXNDArraySyncCopyToCPU(void *, void *, size_t);
int NNGetOpHandle(const char *, void **);
int MXImperativeInvoke(void *, int, void **, int *, void ***, int, const char **, const char **);
int MXNotifyShutdown(void);

int main(void) {
    const unsigned shape[] = {2, 2};
    float values[] = {1, 2, 3, 4};
    void *inputs[2], *dot, **outputs = NULL;
    int count = 0;
    if (MXNDArrayCreate(shape, 2, 1, 0, 0, inputs) || MXNDArraySyncCopyFromCPU(*inputs, values, 4))
        return 1;
    inputs[1] = inputs[0];
    if (NNGetOpHandle("dot", &dot)
        || MXImperativeInvoke(dot, 2, inputs, &count, &outputs, 0, NULL, NULL)
        || MXNDArraySyncCopyToCPU(outputs[0], values, 4))
        return 2;
    printf("%g %g %g %g\n", values[0], values[1], values[2], values[3]);
    fflush(stdout);
    return MXNotifyShutdown();
}
"""

_CUDA = r"""
#include <stdio.h>
int cudnnCreateTensorDescriptor(void **), cudnnCreateConvolutionDescriptor(void **);
int cudnnCreateRNNDescriptor(void **), cublasGetProperty(int, int *);
int nvrtcCreateProgram(void **, const char *, const char *, int, const char **, const char **);
int nvrtcCompileProgram(void *, int, const char **);

int main(void) {
    void *handle, *program;
    int major = 0;
    const char *kernel = "__global__ void twice(float *x) { x[threadIdx.x] *= 2; }";
    printf("tensor %d\n", cudnnCreateTensorDescriptor(&handle));
    printf("convolution %d\n", cudnnCreateConvolutionDescriptor(&handle));
    printf("rnn %d\n", cudnnCreateRNNDescriptor(&handle));
    printf("cublas %d\n", cublasGetProperty(0, &major) || major != 12);
    printf("nvrtc %d\n", nvrtcCreateProgram(&program, kernel, "twice.cu", 0, NULL, NULL)
                             || nvrtcCompileProgram(program, 0, NULL));
    return 0;
}
"""


def _library(requirement, name):
    return next(upstream.unpacked(requirement).rglob(name))


def libtorch(path):
    source = (EXAMPLE / "main.c").read_text()
    return mingw(path, source, link=[_library("torch==2.9.1", "torch_cpu.lib")])


def mxnet(path):
    return mingw(path, MXNET, link=[_library("mxnet==1.7.0.post2", "libmxnet.lib")])


def cuda(path):
    return mingw(path, _CUDA, link=[_library(*wheel) for wheel in CUDA_WHEELS.values()])
