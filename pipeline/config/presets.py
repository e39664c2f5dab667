"""The shipped conf/ folder: where it is, its options, and which tuning file belongs to which presets."""

from pathlib import Path

GROUPS = ("env", "model", "algo", "callbacks", "snapshots")  # the groups that users choose from
_PACKAGE = Path(__file__).resolve().parents[1]


def conf_dir() -> Path:
    """Return the shipped conf/ folder, which is inside the package in a wheel and beside it in a checkout."""
    in_wheel = _PACKAGE / "_conf"
    return in_wheel if in_wheel.is_dir() else _PACKAGE.parent / "conf"


def options_of(group: str) -> list[str]:
    """Return the names of the shipped options of a configuration group, such as `env`."""
    return sorted(file.stem for file in (conf_dir() / group).glob("*.yaml"))


def with_tuning(files: set[str]) -> set[str]:
    """Return these files of conf/, and the name of every tuning file that would apply to a preset among them."""
    found = set(files)
    envs = options_of("env")
    for group in ("model", "algo"):
        for option in options_of(group):
            for env in envs:
                if f"env/{env}.yaml" in files or f"{group}/{option}.yaml" in files:
                    found.add(f"tuned_{group}/{env}_{option}.yaml")
    return found
