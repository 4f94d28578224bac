import itertools
import re

from sync_project.orchestration.names import as_markdown, asset_key, identifiers


def test_ordinary_names_are_kept_in_asset_keys():
    assert asset_key(["my-dw", "Dw_1", "ods.users"]).path == ["my-dw", "Dw_1", "ods.users"]


def test_no_two_names_share_an_asset_key():
    pieces = ["-", "x", "20", " ", "/", "订"]
    names = {"".join(parts) for size in range(1, 6) for parts in itertools.product(pieces, repeat=size)}
    escaped = {asset_key([name]).path[0] for name in names}
    assert len(escaped) == len(names)
    assert all(re.fullmatch(r"[A-Za-z0-9_.-]+", name) for name in escaped)


def test_identifiers_stay_readable_until_they_would_collide():
    assert identifiers(["my-shop"]) == {"my-shop": "my_shop"}
    names = identifiers(["my-shop", "my_shop", "my shop", "订单", "用户"])
    assert names["my_shop"] == "my_shop"
    assert len(set(names.values())) == 5


def test_a_comment_cannot_become_a_link_or_an_image():
    assert as_markdown("![a](b) <i> _x_ order_id") == "`![a](b)` `<i>` `_x_` order_id"


def test_descriptions_need_no_backslash_to_keep_markdown_from_acting():
    plain = "Run `sync-project resync`, if a_b < 3 & c = 4."
    assert as_markdown(plain) == plain
    assert as_markdown("See ![x](x.png) <b> _id, a`b.") == "See `![x](x.png)` `<b>` `_id`, `` a`b ``."
