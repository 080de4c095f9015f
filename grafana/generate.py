"""Writes the dashboards. usage: python3 grafana/generate.py [FOLDER]"""

import json
import sys
from pathlib import Path

import fleet
import node
import workload


def main() -> None:
    folder = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent / "dashboards"
    for board in (fleet.build(), node.build(), workload.build()):
        (folder / f"{board['uid']}.json").write_text(json.dumps(board, indent=2) + "\n")


if __name__ == "__main__":
    main()
