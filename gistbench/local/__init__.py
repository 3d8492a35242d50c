"""Models in this process. Call `require_extra` before importing a module that needs PyTorch."""

from importlib.util import find_spec

from gistbench.errors import InputError

_PACKAGES = ("torch", "transformers", "peft", "accelerate")


def require_extra(needed_by: str) -> None:
    if not all(map(find_spec, _PACKAGES)):
        raise InputError(
            f"{needed_by} needs PyTorch, transformers and peft. Install them with "
            "`pip install '.[local]'` in gistbench's folder."
        )
