"""Says which CUDA libraries this interpreter's framework loads. Runs on Python 3.7 and later.

Each answer is a line of tab-separated fields after the word "culprit", written as soon as it is
known: importing a framework may print, crash or hang. No GPU is opened.
"""

from __future__ import annotations

import ctypes
import glob
import importlib
import importlib.util
import os
import re
import sys
from collections.abc import Callable

# In the order that they need each other.
LIBRARIES = ("libcudart", "libnvJitLink", "libcublas", "libcublasLt", "libnccl")


def say(*fields: object) -> None:
    words = [re.sub(r"[\t\r\n]+", " ", str(field)) for field in fields]
    os.write(1, os.fsencode("\nculprit\t" + "\t".join(words) + "\n"))


def mapped() -> list[str]:
    with open("/proc/self/maps", errors="surrogateescape") as maps:
        paths = [line[line.index("/") :].rstrip("\n") for line in maps if "/lib" in line]
    return list(dict.fromkeys(paths))


def is_library(name: str, path: str) -> bool:
    return bool(re.match(name + r"(-[0-9a-f]{8})?\.so\.\d", os.path.basename(path)))


def load_torch() -> tuple[str, str | None]:
    torch = importlib.import_module("torch")
    if torch.version.cuda:
        # torch.cuda.get_arch_list() is empty wherever no GPU works.
        flags = getattr(torch._C, "_cuda_getArchFlags", lambda: "")() or ""
        say("architectures", flags)
    return torch.__version__, torch.version.cuda


def load_jax() -> tuple[str, str | None]:
    version = importlib.import_module("jax").__version__
    for major in (13, 12):
        if importlib.util.find_spec(f"jax_cuda{major}_plugin"):
            plugin = importlib.import_module(f"jax_plugins.xla_cuda{major}")
            getattr(plugin, "_load_nvidia_libraries", lambda: None)()
            return version, str(major)
    return version, None


def load_tensorflow() -> tuple[str, str | None]:
    tensorflow = importlib.import_module("tensorflow")
    build = tensorflow.sysconfig.get_build_info()
    say("architectures", " ".join(build.get("cuda_compute_capabilities", [])))
    return tensorflow.__version__, build.get("cuda_version")


FRAMEWORKS: dict[str, Callable[[], tuple[str, str | None]]] = {
    "torch": load_torch,
    "jax": load_jax,
    "tensorflow": load_tensorflow,
}


def load_framework() -> str | None:
    """Imports the first framework that was built for CUDA, and returns its CUDA version."""
    for name, load in FRAMEWORKS.items():
        if not importlib.util.find_spec(name):
            continue
        say("importing", name)
        try:
            version, cuda = load()
        except Exception as error:  # a broken library can raise anything
            say("failure", f"{type(error).__name__}: {error}")
            return None
        say("framework", name, version, cuda or "")
        if cuda:
            return cuda
    return None


def installed() -> list[str]:
    """The environment's own library files: pip's, then conda's."""
    folders = [glob.escape(entry) + "/nvidia/*/lib" for entry in sys.path if entry]
    folders += [glob.escape(entry) + "/torch/lib" for entry in sys.path if entry]
    if os.path.isdir(os.path.join(sys.prefix, "conda-meta")):
        folders.append(glob.escape(sys.prefix) + "/lib")
    return [path for folder in folders for path in sorted(glob.glob(folder + "/lib*.so.*"))]


def load_late(name: str, files: list[str]) -> None:
    """Loads a library as a framework does on first use: LD_LIBRARY_PATH comes before its own."""
    soname = os.path.basename(files[0])
    search = [folder for folder in os.environ.get("LD_LIBRARY_PATH", "").split(":") if folder]
    candidates = [os.path.join(folder, soname) for folder in search] + files
    path = next((path for path in candidates if os.path.exists(path)), files[0])
    try:
        ctypes.CDLL(path)
    except OSError as error:
        say("unloadable", name, error)
        say("library", path)


def main() -> None:
    say("python", "{}.{}.{}".format(*sys.version_info))
    cuda = load_framework()
    own = installed()
    majors = [path.split(".so.")[1].split(".")[0] for path in own if is_library("libcublas", path)]
    major = cuda.split(".")[0] if cuda else max(majors, key=int, default="")
    for name in LIBRARIES:
        ending = ".so.2" if name == "libnccl" else f".so.{major}"
        files = [path for path in own if is_library(name, path) and ending in path]
        if files and not any(is_library(name, path) for path in mapped()):
            load_late(name, files)
    # The kernel hands out addresses downwards, so this is the order of loading.
    for path in reversed(mapped()):
        say("library", path)
    for path in own:
        if any(is_library(name, path) for name in LIBRARIES):
            say("installed", path)
    say("done")
    os._exit(0)  # a broken library may not survive its own destructors


if __name__ == "__main__":
    main()
