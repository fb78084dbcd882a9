"""The platforms that one machine can build for."""

from typing import NamedTuple


class Platform(NamedTuple):
    name: str
    zig_target: str  # with the oldest system that is served
    wheel_tag: str

    @property
    def is_linux(self) -> bool:
        return self.name.startswith("linux")


def library_suffix(platform: str) -> str:
    return {"linux": ".so", "windows": ".dll", "macos": ".dylib"}[platform.partition("-")[0]]


PLATFORMS = {
    platform.name: platform
    for platform in (
        Platform("linux-x86_64", "x86_64-linux-gnu.2.28", "manylinux_2_28_x86_64"),
        Platform("linux-aarch64", "aarch64-linux-gnu.2.28", "manylinux_2_28_aarch64"),
        Platform("windows-x86_64", "x86_64-windows-gnu", "win_amd64"),
        Platform("macos-arm64", "aarch64-macos.13.0", "macosx_13_0_arm64"),
    )
}
