"""The manual's links lead somewhere, and its prose uses the operator's word for a limit."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]


def prose_of(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.S)


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", prose_of(page), flags=re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_link_leads_to_a_file_and_a_heading(page):
    broken = []
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose_of(page)):
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors_of(target)):
            broken.append(f"{path}#{anchor}")
    assert broken == []


def test_the_readme_links_to_every_page():
    assert [
        page.name for page in PAGES[1:] if f"({page.relative_to(ROOT)})" not in PAGES[0].read_text()
    ] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_wall_is_only_ever_a_name_in_code(page):
    assert re.findall(r".{0,30}\b[Ww]alls?\b.{0,30}", re.sub(r"`[^`]*`", "", prose_of(page))) == []


def test_each_picture_is_on_a_page():
    text = "".join(page.read_text() for page in PAGES)
    assert [
        picture.name for picture in (ROOT / "docs").rglob("*.png") if f"{picture.name})" not in text
    ] == []


def test_each_page_that_the_code_names_exists():
    tops = [top for top in ROOT.iterdir() if not top.name.startswith(("build", "."))]
    files = [
        file for top in tops for file in (top, *top.rglob("*")) if file.is_file() and file.suffix != ".pyc"
    ]
    named = {name.decode() for file in files for name in re.findall(rb"docs/[a-z/-]+\.md", file.read_bytes())}
    assert {name for name in named if not (ROOT / name).exists()} == set()
