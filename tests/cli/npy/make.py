"""Writes the files in this folder with NumPy. Needs the packages numpy and ml_dtypes."""

from pathlib import Path

import ml_dtypes
import numpy as np

HERE = Path(__file__).parent
DTYPES = (
    "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 "
    "float16 float32 float64 complex64 complex128"
)
SMALL_DTYPES = (
    "float8_e3m4 float8_e4m3 float8_e4m3b11fnuz float8_e4m3fn float8_e4m3fnuz float8_e5m2 "
    "float8_e5m2fnuz float8_e8m0fnu int4 uint4 float4_e2m1fn"
)


def save(name: str, array: np.ndarray, version: tuple[int, int] | None = None) -> None:
    with (HERE / f"{name}.npy").open("wb") as file:
        np.lib.format.write_array(file, array, version=version)


counting = np.arange(24).reshape(2, 3, 4)
for dtype in DTYPES.split():
    save(dtype, (counting * (1 - 2j) if "complex" in dtype else counting).astype(dtype))
for dtype in SMALL_DTYPES.split():
    save(dtype, (counting % 4 + 1).astype(getattr(ml_dtypes, dtype)))
save("bfloat16", counting.astype(ml_dtypes.bfloat16))
save("odd_int4", np.array([1, -1, -8], ml_dtypes.int4))
words = np.array([["a", "", "é€😀"], ["b\0c", "d", "ef"]])
save("bytes", np.strings.encode(words))
save("unicode", words)
save("big_fortran_unicode", np.asfortranarray(words, ">U3"))
save("rows", np.arange(6, dtype="uint8").reshape(2, 3))
save("columns", np.asfortranarray(np.arange(6, dtype="uint8").reshape(2, 3)))
save("scalar", np.array(2.5, "float32"))
save("empty", np.zeros(0, "float32"))
save("empty_rows", np.zeros((2, 0), "float32"))
save("vector", np.array([1, np.nan, -np.inf, 4], "float32"))
save("rank32", np.ones((1,) * 32, "float32"))
# Its header ends exactly on the alignment, where NumPy adds a whole block of padding.
save("full_header", np.zeros((0, 100) + (1,) * 12, "float32"))

save("version2", counting.astype("float32"), (2, 0))
save("version3", counting.astype("float32"), (3, 0))
save("fortran", np.asfortranarray(counting, "float32"))
save("big_float16", counting.astype(">f2"))
save("big_float32", counting.astype(">f4"))
save("big_complex64", (counting * (1 - 2j)).astype(">c8"))
save("big_fortran_int64", np.asfortranarray(counting, ">i8"))
save("loose_bool", counting.astype("uint8").view(bool))

save("object", np.array([None, 1]))
save("structured", np.zeros(2, [("a", "f4"), ("b", "i4")]))
save("surrogate", np.array(["a", "\ud800"]))
save("dates", np.zeros(2, "datetime64[s]"))
save("void", np.zeros(2, "V2"))
save("longdouble", np.zeros(2, np.longdouble))
save("rank33", np.ones((1,) * 33, "float32"))
np.savez(HERE / "archive.npz", x=np.zeros(2))
