import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLES = [
    pytest.param(example, id=f"{page.stem}-{number}")
    for page in PAGES
    for number, example in enumerate(
        re.findall(r"```sql\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)
    )
    if "GRANT " not in example  # those are for the servers
]


@pytest.mark.parametrize("example", EXAMPLES)
def test_an_example_is_a_working_script(folder, monkeypatch, example):
    for name in re.findall(r"secret_values\.(\w+)", example):
        monkeypatch.setenv(f"SYNC_SECRET_{name.upper()}", "x")
    others = folder.like("shop", "shop_eu") + folder.like("dw", "app")

    monkeypatch.setenv("SYNC_VAR_STAGE", "dev")
    assert folder.plan(others + example).routes


def test_the_page_of_options_is_what_the_models_give():
    maker = runpy.run_path(str(ROOT / "docs" / "make_options.py"))

    assert maker["PAGE"].read_text(encoding="utf-8") == maker["page"](), "Run docs/make_options.py."


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        linked = page.parent / path if path else page
        assert linked.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]
