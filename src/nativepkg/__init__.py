"""Bundle and check programs built on libtorch, MXNet and CUDA.

The public interface is `nativepkg.api` and the command line. Every other module is private.
"""

__version__ = "0.1.0"
