import re

import pytest

FLOW = """\
name: pay
{settings}
inputs:
  pay: {{type: file, default: pay.csv, {reading}}}
steps:
  - batch_loop: Load
    items: inputs.pay.iterator()
    sum: item.pay
"""


@pytest.mark.parametrize(
    ("rows", "where", "flag"),
    [
        ("id,team,pay\nA,x,1\nB,y,2\nTotal,,3\n", "reading", "--trailer 1"),
        ('id,pay\nA,"1,200"\n', "settings", "--locale"),
    ],
)
def test_the_first_advice_works_in_a_flow_and_the_flag_is_said_to_be_for_batch(cli, write, rows, where, flag):
    def plan(advice):
        write("flow.yaml", FLOW.format_map({"settings": "", "reading": "", where: advice}))
        return cli("plan", "flow.yaml")

    write("pay.csv", rows)
    advice = re.search(rf"`(\w+: [^`]+)`.*\(for batch\b[^)]*{flag}\)", plan("").stderr)
    assert plan(advice[1]).returncode == 0
