"""ONNX Runtime's real CUDA provider with no GPU. Nothing is computed, but placement, launches and copies are real.

`python -m tests.support.cuda.standin HEADERS GRAPH...` prints what each graph does with 8 texts of 64 tokens.
"""

import ctypes
import json
import re
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from wattrun.inference.providers import Cuda
from wattrun.inference.session import Session

CUDART = "libcudart.so.13"
LIBRARIES = ("libcuda.so.1", CUDART, "libcublasLt.so.13", "libcublas.so.13", "libcurand.so.10")
BODIES = {
    CUDART: Path(__file__).with_name("runtime.c").read_text(),
    "libcublas.so.13": "#include <stdlib.h>\nint cublasCreate_v2(void **h) { *h = malloc(8); return 0; }\n",
}
# driver_types.h includes this header, which comes with the compiler and not with the runtime.
HOST_DEFINES = "".join(f"#define {name}\n" for name in ("__device_builtin__", "__host__", "__device__", "CUDARTAPI"))
HOST_DEFINES += "#define __builtin_align__(a) __attribute__((aligned(a)))\n#define __align__ __builtin_align__\n"


def load_libraries(folder, headers):
    """Every call that the provider imports and runtime.c does not define returns success."""
    (folder / "crt").mkdir()
    (folder / "crt/host_defines.h").write_text(HOST_DEFINES)
    provider = Path(find_spec("onnxruntime").origin).parent / "capi/libonnxruntime_providers_cuda.so"
    imported, loaded = subprocess.check_output(["nm", "-Du", provider], text=True), {}
    for name in LIBRARIES:
        pattern, body = r"U (cu[A-Z]\w+)$" if name == "libcuda.so.1" else rf"U (\w+)@{name}", BODIES.get(name, "")
        rest = [call for call in re.findall(pattern, imported, re.M) if not re.search(rf"\b{call}\(", body)]
        (folder / "lib.c").write_text(body + "".join(f"int {call}() {{ return 0; }}\n" for call in rest))
        (folder / "version").write_text(f"{name} {{ global: *; }};")
        flags = ["-w", "-shared", "-fPIC", "-I.", f"-I{headers}", f"-Wl,-soname,{name},--version-script,version"]
        subprocess.run(["gcc", *flags, "lib.c", "-o", name], cwd=folder, check=True)
        loaded[name] = ctypes.CDLL(str(folder / name), ctypes.RTLD_GLOBAL)
    return loaded[CUDART]


def look(graph, runtime):
    provider = Cuda(1, 1)
    session = Session(Path(graph), graph, provider)
    feeds = {port.name: np.ones((8, port.shape[1] or 64), port.dtype) for port in session.inputs}
    counters = {name: ctypes.c_long.in_dll(runtime, name) for name in ("launches", "bytes_to_device", "bytes_to_host")}
    for _ in range(2):
        before = {name: counter.value for name, counter in counters.items()}
        session.run(feeds, [port.name for port in session.outputs])
    placement = session.placement()
    return {name: counter.value - before[name] for name, counter in counters.items()} | {
        "on_the_gpu": [operator for operator, place in placement if place == Cuda.name],
        "left_to_the_cpu": provider.leaves_to_the_cpu(placement),
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        cudart = load_libraries(Path(scratch), sys.argv[1])
        print(json.dumps([look(graph, cudart) for graph in sys.argv[2:]]))
