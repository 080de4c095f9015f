"""What the release's folder holds, and that its parts agree."""

import json
import re
import tarfile

import pytest
import yaml

from tests.deploy.support.chart import render
from tests.deploy.support.tools import ROOT, need, run
from tests.release.artefacts import MACHINES, VERSION, deb, elf_architectures, rpm, tarball

COMPILED_IN = {"civetweb", "libcli11-dev", "nlohmann-json3-dev", "libexpected-dev"}


@pytest.fixture(scope="module", params=MACHINES)
def architecture(request):
    return request.param


@pytest.fixture(scope="module")
def prefixes(architecture, tmp_path_factory):
    """Each form, unpacked."""
    need("rpm", root=True)
    folder = tmp_path_factory.mktemp(architecture)
    run("dpkg-deb", "--extract", deb(architecture), folder / "deb")
    run("rpm", "--root", folder / "rpm", "--dbpath=/db", "--install", "--ignorearch", rpm(architecture))
    run("tar", "-C", folder, "-xf", tarball(architecture))
    return {"deb": folder / "deb/usr", "rpm": folder / "rpm/usr", "tarball": folder / "verbscope"}


@pytest.fixture(scope="module")
def components(dist, architecture):
    document = json.loads((dist / f"verbscope-{VERSION}-linux-{MACHINES[architecture]}.cdx.json").read_text())
    return {component["name"]: component for component in document["components"]}


def test_the_checksums_are_right_and_cover_every_file(dist):
    checked = run("env", "--chdir", dist, "sha256sum", "--check", "SHA256SUMS", env={"LC_ALL": "C"})
    files = {str(file.relative_to(dist)) for file in dist.rglob("*") if file.is_file()}
    assert set(re.findall(r"(.*): OK", checked)) == files - {"SHA256SUMS"}


def test_the_sources_are_the_pinned_ones(dist):
    pins = re.findall(r" (\w{64}) .*/(.*)", (ROOT / "cmake/pinned-sources.txt").read_text())
    assert pins and set(re.findall(r"(\w+)  sources/(.*)", (dist / "SHA256SUMS").read_text())) == set(pins)


def test_each_package_is_for_the_architecture_in_its_name(architecture, prefixes):
    assert run("dpkg-deb", "--field", deb(architecture), "Architecture").strip() == architecture
    assert run("rpm", "--query", "--queryformat=%{ARCH}", rpm(architecture)) == MACHINES[architecture]
    for prefix in prefixes.values():
        assert elf_architectures(prefix) == {architecture}


def test_each_program_has_the_bpf_hooks_of_its_architecture(architecture, prefixes):
    hook = {"amd64": b"fexit/__x64_sys_ioctl", "arm64": b"fexit/__arm64_sys_ioctl"}[architecture]
    for form, prefix in prefixes.items():
        assert hook in (prefix / ("bin" if form == "deb" else "lib/verbscope") / "verbscope").read_bytes()


def test_each_form_carries_the_licence_of_each_component_listed_for_it(prefixes, components):
    for form, prefix in prefixes.items():
        listed = {name for name, part in components.items() if form in part["properties"][0]["value"].split()}
        licences = list((prefix / "share/doc/verbscope/bundled").glob("*.copyright"))
        assert {file.stem for file in licences} == listed >= COMPILED_IN
        assert all(re.search("copyright", file.read_text(), flags=re.I) for file in licences)


def test_the_list_accounts_for_every_bundled_library(prefixes, components):
    def squeezed(name):
        return re.sub(r"[-_.\d]", "", name)

    makers = {"libz": "zlib1g", "libcrypto": "libssl3", "libibverbs": "rdma-core"}
    makers |= {"liblber-2.5": "libldap", "libbrotlidec": "libbrotli1", "libbrotlicommon": "libbrotli1"}
    libraries = list(prefixes["tarball"].glob("lib/verbscope/*/*.so*"))
    assert libraries
    for library in libraries:
        name = library.name.partition(".so")[0]
        maker = "libc6" if library.parent.name == "glibc" else "rdma-core" if "-rdmav" in name else name
        assert squeezed(makers.get(maker, maker)) in map(squeezed, components), library.name
    release = components["rdma-core"]["version"]
    assert f"rdma-core_{release}.orig" in (ROOT / "cmake/pinned-sources.txt").read_text()


def test_the_packaged_chart_is_whole_and_names_this_releases_image(dist):
    chart = dist / f"verbscope-{VERSION}.tgz"
    with tarfile.open(chart) as archive:
        assert yaml.safe_load(archive.extractfile("verbscope/Chart.yaml"))["appVersion"] == VERSION
    values = {"dashboards": {"enabled": True}, "prometheusRule": {"enabled": True}}
    objects = render(chart, **values)
    assert objects == render(**values)
    pod = objects["DaemonSet", "verbscope"]["spec"]["template"]["spec"]
    assert {container["image"] for container in pod["containers"]} == {f"localhost/verbscope:{VERSION}"}
