"""Loads the main cuDNN library named in argv, as torch would, and asks which version answers."""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from accel_doctor.probes.children.prelude import mapped_libraries, run, step, tell


def main() -> None:
    import ctypes

    step("loading cuDNN", "import")
    ctypes.CDLL(sys.argv[1], ctypes.RTLD_GLOBAL)
    # The symbol is looked up in the global scope, where LD_PRELOAD wins as it does for torch.
    get_version = ctypes.CDLL(None).cudnnGetVersion
    get_version.restype = ctypes.c_size_t
    tell("cudnn_version", get_version())
    tell("libraries", mapped_libraries("libcudnn"))


run(main)
