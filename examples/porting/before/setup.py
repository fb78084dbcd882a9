"""Builds the extension, against the PyTorch and the Python that are installed."""

from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CppExtension

setup(
    name="extension",
    py_modules=["extension"],
    ext_modules=[CppExtension("ncrelu_kernels", ["ncrelu.cc"])],
    cmdclass={"build_ext": BuildExtension},
)
