import pytest

from nativepkg.binary.names import demangle, nearest_symbols

OLD = "?mutable_grad@Tensor@at@@QEAAAEAV12@XZ"
NEW = "?mutable_grad@Tensor@at@@QEBAAEAV12@XZ"


@pytest.mark.parametrize(
    ("symbol", "readable"),
    [
        ("?g@@YAHXZ", "int g()"),
        (NEW, "at::Tensor & at::Tensor::mutable_grad() const"),
        ("_ZN2at6Tensor4gradEv", "at::Tensor::grad()"),
    ],
)
def test_demangle(symbol, readable):
    assert demangle(symbol) == readable


@pytest.mark.parametrize("symbol", ["cudnnCreate", "#7", "?", "?broken@", "?caf\udce9@@YAXXZ", ""])
def test_what_is_no_cpp_name_stays_as_it_is(symbol):
    assert demangle(symbol) == symbol


@pytest.mark.parametrize(
    ("missing", "exports", "nearest"),
    [
        (OLD, ["?mutable_grad@Other@at@@QEAAAEAV12@XZ", NEW], NEW),
        ("cublasCreate", ["cublasCreate_v2", "cublasDestroy_v2"], "cublasCreate_v2"),
        ("compute", ["_compute@8"], "_compute@8"),
        ("cudnnCreat", ["cudnnCreate", "cudnnDestroy"], "cudnnCreate"),
        ("alpha", ["omega"], None),
        ("#7", ["#8"], None),
    ],
)
def test_nearest_export(missing, exports, nearest):
    assert nearest_symbols([missing], exports).get(missing) == nearest
