"""Compile mamba-ssm's selective scan kernel against the installed torch, and install the package.

The kernel targets the visible GPUs, or the architectures in TORCH_CUDA_ARCH_LIST.
"""

import os
import re
import subprocess
import sys
from pathlib import Path
from shutil import unpack_archive
from tempfile import TemporaryDirectory

PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
# Its dependencies (tilelang, quack-kernels) are required only by Mamba-3, and would pin other packages.
PIP_OPTIONS = ["--no-deps", "--no-build-isolation"]
REQUIREMENT = "mamba-ssm==2.3.2.post1"


def patch_setup_script(source: str) -> str:
    """Remove the hard-coded C++ standard and GPU architectures, so that torch supplies its own.

    torch 2.15's headers require C++20, and setup.py forces C++17.
    """
    source = re.sub(r'"-std=c\+\+17",?', "", source)
    return re.sub(r'cc_flag\.append\("(-gencode|arch=compute_[^"]+)"\)', "pass", source)


def install_mamba_ssm(build_directory: Path) -> None:
    subprocess.run(
        [*PIP, "download", *PIP_OPTIONS, "--no-binary=mamba-ssm", "--dest", build_directory, REQUIREMENT],
        env=os.environ | {"MAMBA_SKIP_CUDA_BUILD": "TRUE"},
        check=True,
    )
    unpack_archive(next(build_directory.glob("*.tar.gz")), build_directory, filter="data")
    setup_script = next(build_directory.glob("*/setup.py"))
    setup_script.write_text(patch_setup_script(setup_script.read_text(encoding="utf-8")), encoding="utf-8")
    subprocess.run(
        [*PIP, "install", *PIP_OPTIONS, "--force-reinstall", setup_script.parent],
        env=os.environ | {"MAMBA_FORCE_BUILD": "TRUE"},
        check=True,
    )


if __name__ == "__main__":
    print("Compiling mamba-ssm with nvcc, which takes several minutes.", flush=True)
    with TemporaryDirectory() as directory:
        try:
            install_mamba_ssm(Path(directory))
        except subprocess.CalledProcessError:
            print(
                "mamba-ssm was not installed; pip's error is above. It is optional: KG-CMI uses the PyTorch "
                "selective scan instead. The build needs nvcc, and a visible GPU or TORCH_CUDA_ARCH_LIST."
            )
