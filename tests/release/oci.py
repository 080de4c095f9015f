"""Reads an OCI image archive."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tests.deploy.support.tools import run


@dataclass(frozen=True)
class Image:
    config: dict[str, Any]
    root: Path


def unpack_images(archive: Path, folder: Path) -> dict[str, Image]:
    """By platform, as a runtime would choose them: by the index where there is one."""
    folder.mkdir(exist_ok=True)
    run("tar", "-C", folder, "-xf", archive)

    def blob(descriptor: dict[str, Any]) -> Path:
        return folder / "blobs" / str(descriptor["digest"]).replace(":", "/")

    def read(descriptor: dict[str, Any]) -> Any:
        return json.loads(blob(descriptor).read_text())

    (top,) = json.loads((folder / "index.json").read_text())["manifests"]
    images = {}
    for descriptor in read(top).get("manifests", [top]):
        manifest = read(descriptor)
        config = read(manifest["config"])
        platform = descriptor.get("platform", config)
        root = folder / platform["architecture"]
        root.mkdir()
        for layer in manifest["layers"]:
            run("tar", "-C", root, "-xf", blob(layer))
        images[f"{platform['os']}/{platform['architecture']}"] = Image(config, root)
    return images
