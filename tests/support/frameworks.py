"""Paddle, TensorFlow and JAX, with the lines that their real wheels hold."""

from tests.machines import SITE, Machine, skipped

PARTS = (
    "graph",
    "ops",
    "cnn",
    "adv",
    "heuristic",
    "engines_precompiled",
    "engines_runtime_compiled",
)
CUDNN_9 = ["libcudnn.so.9", *(f"libcudnn_{part}.so.9" for part in PARTS)]
TOOLKIT = r"C:\Program Files\NVIDIA GPU Computing Toolkit\CUDA\v11.2"
CUDNN_8_DLLS = [
    "cudnn64_8.dll",
    *(f"cudnn_{a}_{b}64_8.dll" for a in ("ops", "cnn", "adv") for b in ("infer", "train")),
]


def wheel(version, *requires, python="311"):
    return {
        "version": version,
        "tags": [f"Tag: cp{python}-cp{python}-linux"],
        "requires": [*requires],
    }


class Alone(Machine):
    """A machine without torch."""

    def __init__(self, *models, **driver):
        super().__init__(*models, **driver)
        self.without_torch()

    def folder(self, path, names, cudnn=(), on_path=True):
        header = [f"#define CUDNN_M{word}OR {n}" for word, n in zip(("AJ", "IN"), cudnn)]
        entry = {"path": path, "names": names, "on_path": on_path, "cudnn_version_h": header}
        known = self.captures["cuda_libraries"].get("folders", [])
        return self.replace(cuda_libraries={"folders": [*known, entry]})

    def libraries(self, major=12, cudnn=(9, 12), names=CUDNN_9):
        self.package(f"nvidia_cudnn_cu{major}", "9.12.0.46")
        self.folder(f"{SITE}/nvidia/cu/lib", [f"libcudart.so.{major}", f"libcublas.so.{major}"])
        return self.folder(f"{SITE}/nvidia/cudnn/lib", names, cudnn)

    def tensorflow(self, kind="cuda", cuda="12.5.1", cudnn="9", python="311"):
        info = [("is_cuda_build", kind == "cuda"), ("is_rocm_build", kind == "rocm")]
        if kind == "cuda":
            archs = ["sm_60", "sm_70", "sm_80", "sm_89", "compute_90"]
            info += [
                ("cuda_compute_capabilities", archs),
                ("cuda_version", cuda),
                ("cudnn_version", cudnn),
            ]
        requires = "Requires-Dist: nvidia-cudnn-cu12<10.0,>=9.3.0.75"
        return self.package("tensorflow", "2.20.0").replace(
            tensorflow_files={
                "build_info": [f"build_info = collections.OrderedDict({info})"],
                "wheels": {"tensorflow": wheel("2.20.0", requires, python=python)},
                "binaries": [f"{SITE}/tensorflow/libtensorflow_framework.so.2"],
                "plugins": [],
            }
        )

    def jax(self, plugin="cuda12", plugin_version="0.7.2", python="311"):
        wheels = {"jaxlib": wheel("0.7.2", python=python)}
        if plugin:
            requires = "Requires-Dist: nvidia-cudnn-cu12<10.0,>=9.8"
            wheels[f"jax_{plugin}_plugin"] = wheel(plugin_version, requires)
            self.package(f"jax_{plugin}_plugin", plugin_version)
        files = {"wheels": wheels, "binaries": ["plugin.so"], "built_in": []}
        plugins = [f"xla_{plugin}"] if plugin else []
        return self.package("jax", "0.7.2").replace(jax_files={**files, "plugins": plugins})

    def gpu_paddle(self, cuda="12.6", archs=(70, 75, 80, 86), python="311"):
        self.paddle("paddlepaddle_gpu", cuda=cuda, cudnn="9.5.1")
        self.captures["paddle_files"]["version_py"].append(f"compiled_cuda_archs = {list(archs)}")
        wheels = {"paddlepaddle_gpu": wheel("3.3.1", python=python)}
        return self.set("paddle_files", wheels=wheels, binaries=["libpaddle.so"])

    def windows(self):
        self.replace(host={"system": "windows", "machine": "AMD64"}, pci=skipped("undetermined"))
        return self.set("nvidia_kernel", module_version="", nodes=[])

    def old_tensorflow_on_windows(self, names, on_path=True):
        self.windows().tensorflow(cuda="64_112", cudnn="64_8")
        return self.folder(
            rf"{TOOLKIT}\bin", ["cudart64_110.dll", "cublas64_11.dll", *names], (), on_path
        )

    def amd(self):
        return self.vendor("amd", "1002:744c", ["kfd", "dri/renderD128"], "")


CUDA_11, CUDA_12 = {"driver": "470.82", "cuda": 11040}, {"driver": "535.183.01", "cuda": 12020}
HEALTHY = {
    "tensorflow": Alone().tensorflow().libraries(),
    "jax": Alone().jax().libraries(),
    "paddle": Alone().gpu_paddle().libraries(),
}
