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
        # With a wider indent, the node's would come near the 256 KiB that `kubectl apply` takes.
        (folder / f"{board['uid']}.json").write_text(json.dumps(board, indent=1) + "\n")


if __name__ == "__main__":
    main()
