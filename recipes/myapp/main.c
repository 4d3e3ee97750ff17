/* Squares the matrix [[1, 2], [3, 4]] with libtorch.
 *
 * It uses libtorch's stable C interface and declares the five functions itself, so that any C
 * compiler can build it with no headers. The C++ interface needs MSVC on Windows.
 */
#include <stdint.h>
#include <stdio.h>

typedef struct Tensor *Tensor;

int32_t aoti_torch_dtype_float32(void);
int32_t aoti_torch_device_type_cpu(void);
int32_t aoti_torch_create_tensor_from_blob(void *data, int64_t dimensions, const int64_t *sizes,
                                           const int64_t *strides, int64_t offset, int32_t dtype,
                                           int32_t device_type, int32_t device, Tensor *result);
int32_t aoti_torch_mm_out(Tensor result, Tensor left, Tensor right);
int32_t aoti_torch_delete_tensor_object(Tensor tensor);

static int32_t wrap(float *values, Tensor *tensor) {
    const int64_t sizes[] = {2, 2}, strides[] = {2, 1};
    return aoti_torch_create_tensor_from_blob(values, 2, sizes, strides, 0,
                                              aoti_torch_dtype_float32(),
                                              aoti_torch_device_type_cpu(), 0, tensor);
}

int main(void) {
    float matrix[] = {1, 2, 3, 4}, square[4] = {0};
    Tensor input, output;
    if (wrap(matrix, &input) || wrap(square, &output) || aoti_torch_mm_out(output, input, input)) {
        fputs("libtorch reported an error\n", stderr);
        return 1;
    }
    printf("%g %g %g %g\n", square[0], square[1], square[2], square[3]);
    aoti_torch_delete_tensor_object(input);
    aoti_torch_delete_tensor_object(output);
    return 0;
}
