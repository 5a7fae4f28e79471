"""Stand-in wheels, and a package index of them in a folder."""

import zipfile

from tests.machines import CUDA_12_ARCHS, CUDA_13_ARCHS


def write_wheel(index, name, version, files, requires=()):
    stem = f"{name.replace('-', '_')}-{version}"
    info = f"{stem}.dist-info"
    lines = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    files = {
        **files,
        f"{info}/METADATA": "\n".join([*lines, *(f"Requires-Dist: {r}" for r in requires)]) + "\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*files, f"{info}/RECORD"])
    (folder := index / name).mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(folder / f"{stem}-py3-none-any.whl", "w") as wheel:
        for path, text in files.items():
            wheel.writestr(path, text)
    list_wheels(folder)


def list_wheels(folder):
    links = (f'<a href="{w.name.replace("+", "%2B")}">{w.name}</a>' for w in folder.glob("*.whl"))
    (folder / "index.html").write_text("\n".join(links))


def write_flavour(index, flavour, label=None):
    """torch 2.14.1 and torchvision, with a cuDNN whose files the other CUDA major also owns."""
    label = f"+{flavour}" if label is None else label
    cuda = {"cu126": "12.6", "cu130": "13.0"}.get(flavour)
    archs = CUDA_13_ARCHS if flavour == "cu130" else CUDA_12_ARCHS
    flags = ";".join(f"-gencode;code={arch}" for arch in archs.split())
    cudnn = f"nvidia-cudnn-cu{flavour[2:4]}"
    torch = {
        "torch/__init__.py": "",
        "torch/version.py": f"__version__ = '2.14.1+{flavour}'\ncuda = {cuda!r}\n",
        "torch/include/ATen/cuda/CUDAConfig.h": f'#define NVCC_FLAGS_EXTRA "{flags}"\n',
    }
    needs = ["filelock", *([f"{cudnn}==9.24.0"] if cuda else [])]
    write_wheel(index, "torch", f"2.14.1{label}", torch, needs)
    vision = {
        "torchvision/__init__.py": "",
        "torchvision/version.py": f"__version__ = '0.29.1+{flavour}'\n",
    }
    write_wheel(index, "torchvision", f"0.29.1{label}", vision, ["numpy", "torch==2.14.1"])
    if cuda:
        write_wheel(index, cudnn, "9.24.0", {"nvidia/cudnn/lib/libcudnn.so.9": flavour})
    for name in "numpy", "filelock":
        for version in "1.26.4", "2.4.0":
            write_wheel(index, name, version, {f"{name}/__init__.py": ""})
