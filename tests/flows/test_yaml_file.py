import pytest

import orchestrate as o

STEPS = "steps:\n  - log: Say\n    message: hello\n"
NO_BREAK = "this is the character U+00A0 no-break space"


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (f"name:\xa0hello\n\n# A note.\n{STEPS}", f":1:6: {NO_BREAK}"),
        (f"name: a\ndescription:\xa0hello\n{STEPS}", f":2:13: {NO_BREAK}"),
        (STEPS.replace("  ", "\xa0\xa0"), f":2:1: {NO_BREAK}"),
        (STEPS.replace("- ", "-\u2003"), ":2:4: this is the character U+2003 em space"),
        (f"```yaml\n{STEPS}```\n", ":1:1: ``` is a Markdown code fence"),
        (f"{STEPS}```\n", ":4:1: ``` is a Markdown code fence"),
        ("description: 5\xa0km\nname: a: b\n", ":2:8: this is not valid YAML"),
    ],
)
def test_a_character_that_was_pasted_in_is_named_where_it_stands(tmp_path, text, said):
    (flow := tmp_path / "flow.yaml").write_text(text, "utf-8")
    with pytest.raises(o.FlowError) as raised:
        o.load(flow)
    assert said in str(raised.value)


def test_those_characters_are_welcome_in_text(tmp_path):
    (flow := tmp_path / "flow.yaml").write_text(f"description: |\n  ```\n  a:\xa0b\n{STEPS}", "utf-8")
    assert o.load(flow).description == "```\na:\xa0b\n"
