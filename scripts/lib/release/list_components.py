"""Prints the CycloneDX list of what a tarball holds of other projects, from the records inside it.

usage: list_components.py TARBALL VERSION ARCHITECTURE
"""

import json
import sys
import tarfile
from pathlib import Path
from typing import Any
from urllib.parse import quote

ROOT = Path(__file__).resolve().parents[3]
LICENCE_IDS = ROOT / "deploy/package/licence-ids.txt"
PINS = ROOT / "cmake/pinned-sources.txt"
RECORDS = "verbscope/share/doc/verbscope/bundled"
# Each record, and the forms that hold what it lists.
FORMS = {"compiled-in.txt": "deb rpm tarball image", "libraries.txt": "rpm tarball image"}


def first_words(table: Path) -> dict[str, str]:
    """The rest of each line, by its first word."""
    lines = (line for line in table.read_text().splitlines() if line and not line.startswith("#"))
    return dict(line.split(maxsplit=1) for line in lines)


def read_record(tarball: tarfile.TarFile, name: str) -> list[str]:
    record = tarball.extractfile(f"{RECORDS}/{name}")
    assert record is not None
    return record.read().decode().splitlines()


def component(line: str, forms: str) -> dict[str, Any]:
    name, version, source = line.split()
    licence = first_words(LICENCE_IDS).get(source)
    if licence is None:
        sys.exit(f"The licence of {name} is not known. Add a line for '{source}' to {LICENCE_IDS}.")
    if name in first_words(PINS):
        url = f"pkg:generic/{name}@{quote(version)}"
    else:
        # Scanners look up Debian's advisories by the source package.
        url = f"pkg:deb/debian/{quote(name)}@{quote(version)}?distro=debian-12&upstream={source}"
    return {
        "type": "library",
        "bom-ref": url,
        "name": name,
        "version": version,
        "purl": url,
        "licenses": [{"expression": licence}],
        "properties": [{"name": "verbscope:forms", "value": forms}],
    }


def main(path: str, version: str, architecture: str) -> None:
    with tarfile.open(path) as tarball:
        parts = [
            component(line, forms) for name, forms in FORMS.items() for line in read_record(tarball, name)
        ]
    program = {
        "type": "application",
        "bom-ref": "verbscope",
        "name": "verbscope",
        "version": version,
        "purl": f"pkg:generic/verbscope@{version}?arch={architecture}",
        "licenses": [{"expression": "Apache-2.0"}],
    }
    document = {
        "bomFormat": "CycloneDX",
        "specVersion": "1.5",
        "version": 1,
        "metadata": {"component": program},
        "components": parts,
        "dependencies": [{"ref": "verbscope", "dependsOn": [part["bom-ref"] for part in parts]}],
    }
    print(json.dumps(document, indent=2))


if __name__ == "__main__":
    main(*sys.argv[1:])
