"""A build backend that needs no other package. It packs the modules of pixels."""

import zipfile
from pathlib import Path


def build_wheel(folder, config_settings=None, metadata_directory=None):
    with zipfile.ZipFile(Path(folder, "pixels-0-py3-none-any.whl"), "w") as wheel:
        for module in Path("pixels").glob("*.py"):
            wheel.write(module)
        wheel.writestr("pixels-0.dist-info/METADATA", "Metadata-Version: 2.1\nName: pixels\nVersion: 0\n")
        wheel.writestr("pixels-0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        record = "".join(f"{name},,\n" for name in wheel.namelist())
        wheel.writestr("pixels-0.dist-info/RECORD", record)
    return "pixels-0-py3-none-any.whl"
