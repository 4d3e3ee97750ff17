/* Squares a 2x2 matrix through libtorch's C interface, which both MSVC and MinGW can use. */
#include <Python.h>
#include <torch/csrc/inductor/aoti_torch/c/shim.h>

static AOTITorchError wrap(float *values, AtenTensorHandle *tensor) {
    const int64_t sizes[] = {2, 2}, strides[] = {2, 1};
    return aoti_torch_create_tensor_from_blob(values, 2, sizes, strides, 0,
                                              aoti_torch_dtype_float32(),
                                              aoti_torch_device_type_cpu(), 0, tensor);
}

static PyObject *square(PyObject *module, PyObject *arguments) {
    float in[4], out[4] = {0};
    AtenTensorHandle input = nullptr, output = nullptr;
    if (!PyArg_ParseTuple(arguments, "ffff", &in[0], &in[1], &in[2], &in[3]))
        return nullptr;
    bool failed = wrap(in, &input) || wrap(out, &output) || aoti_torch_mm_out(output, input, input);
    aoti_torch_delete_tensor_object(input);
    aoti_torch_delete_tensor_object(output);
    if (failed)
        return PyErr_Format(PyExc_RuntimeError, "libtorch reported an error");
    return Py_BuildValue("ffff", out[0], out[1], out[2], out[3]);
}

static PyMethodDef methods[] = {{"square", square, METH_VARARGS, nullptr}, {nullptr}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_core", nullptr, 0, methods};

PyMODINIT_FUNC PyInit__core() { return PyModuleDef_Init(&definition); }
