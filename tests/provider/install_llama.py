"""Install llama.cpp's server and a small model into .agents-cache/. Needs micromamba, mamba or conda.

python -m tests.provider.install_llama
"""

import sys
import tempfile
from pathlib import Path

from tests.agents import install
from tests.agents.install import CACHE, STAMP, InstallFailed

BUILD = "9222"
REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
CONVERTER_NEEDS = ("gguf==0.19.0", "huggingface_hub==2.8.0", "numpy==2.4.6")
SERVER = CACHE / f"llama.cpp-{BUILD}" / "bin" / "llama-server"
MODEL = CACHE / "smollm2-135m" / "model.gguf"


def ensure_installed():
    with install.locked(".llama.lock"):  # not the agents' lock, so that both can install at once
        if not install.from_conda(SERVER.parents[1], f"llama.cpp={BUILD}=cpu*"):
            raise InstallFailed("llama.cpp needs micromamba, mamba or conda on PATH")
        if not (MODEL.parent / STAMP).exists():
            MODEL.parent.mkdir(exist_ok=True)
            with tempfile.TemporaryDirectory() as scratch:
                python = Path(scratch, "bin", "python")
                install.run([sys.executable, "-m", "venv", scratch])
                install.run([python, "-m", "pip", "install", "--no-compile", *CONVERTER_NEEDS])
                install.run([python, "-I", Path(__file__).with_name("to_gguf.py"), REPOSITORY, scratch, MODEL])
            (MODEL.parent / STAMP).touch()


if __name__ == "__main__":
    try:
        ensure_installed()
    except InstallFailed as error:
        sys.exit(str(error))
