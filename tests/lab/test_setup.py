"""What the lab says on a machine that cannot give it what it needs."""

import os
import subprocess
from pathlib import Path

import pytest

LAB = Path(__file__).parent


@pytest.mark.parametrize("command", [("machine/fetch-kernel", "6.12"), ("adapters/fetch-headers",)])
def test_a_missing_security_suite_is_named(tmp_path, command):
    config = tmp_path / "apt.conf"
    config.write_text(f'Dir "{tmp_path}";\nDir::State::status "/dev/null";\n')
    environment = os.environ | {"APT_CONFIG": str(config), "XDG_CACHE_HOME": str(tmp_path)}
    script, *arguments = command
    result = subprocess.run(
        [LAB / script, *arguments], env=environment, capture_output=True, text=True, check=False
    )
    assert result.returncode == 1
    assert "is in the suite bookworm-security. Add that suite to apt's sources" in result.stderr
