import random
import re
import shutil

import pytest

import orchestrate as o
from orchestrate.flows.checking import check_flow
from orchestrate.testing.suite import read_suites

CHILD = """
inputs: {code: text, extra: {default: x}}
steps: [{http: Post, connection: hr, body: document}]
outputs: {id: data.Post.status}
"""
PARENT = "connections: {hr: 'http://127.0.0.1:1'}\ninputs: {size: number}\nsteps:\n"


@pytest.fixture
def mistakes(write, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("child.yaml", CHILD)

    def mistakes(text):
        write("flow.yaml", text)
        try:
            o.load("flow.yaml")
        except o.FlowError as error:
            return [problem.message for problem in error.problems]
        return []

    return mistakes


def only_mistake_is_at_the_mark(mistakes, text, words):
    before = text.partition("§")[0]
    (message,) = mistakes(text.replace("§", ""))
    assert message.startswith(
        f"flow.yaml:{before.count(chr(10)) + 1}:{len(before.rpartition(chr(10))[2]) + 1}: "
    )
    assert words in message


LOOP = "- batch_loop: L\n  items: '[1]'\n  "


@pytest.mark.parametrize(
    ("steps", "words"),
    [
        ("- {assert: A, that: 1 < §inptus.size}", 'Did you mean "inputs"?'),
        ("- {assert: A, that: 1 < §size}", "Write inputs.size."),
        ("- {assert: A, that: 1 < inputs.§sise}", 'no input "sise". Did you mean "size"?'),
        ("- {assert: A, that: §error.code}", "on_error"),
        ("- {http: Get}\n- {assert: A, that: data.§Gett.status}", 'Did you mean "Get"?'),
        ("- {http: Get}\n- {assert: A, that: data.Get.§staus}", 'Did you mean "status"?'),
        ("- {http: Get}\n- {assert: A, that: data.Get.§isSuccess}", 'no output "isSuccess"'),
        ("- {assert: A, that: data.§Get.status}\n- {http: Get}", "cannot be seen from here"),
        (f"{LOOP}steps: [http: Get]\n- {{assert: A, that: data.§Get.status}}", "cannot be seen from here"),
        ("- {values: V, set: {a: data.V.§b, b: 1}}", 'no output "b"'),
        (f"{LOOP}steps: [{{assert: A, that: §item.x}}]", "batch.items"),
        (f"{LOOP}filter: §batch.count", "batch loop's body"),
        (f"{LOOP}size: §item.n", '"item"'),
        (f"{LOOP}fold: {{header: 'a {{{{batch.§cout}}}}'}}", 'Did you mean "count"?'),
        (f"{LOOP}totals: {{debit: 1}}\n  result: batch.totals.§debt", 'Did you mean "debit"?'),
        (f"{LOOP}aggregate: {{n: {{sum: §accumulator}}}}", "reduce"),
        (f"{LOOP}aggregate: {{n: count}}\n  result: data.L.§n", 'no output "n" here'),
        (f"{LOOP}join: {{key: item.id, sides: {{b: {{items: §item.b}}}}}}", '"item"'),
        ("- {http: Get, paging: {style: link, key: §reply.id}}", '"reply"'),
        ("- {http: Get, connection: §hrr}", 'Did you mean "hr"?'),
        ("- {trigger: T, flow: child.yaml, document: 1, inputs: {§cod: 1}}", 'Did you mean "code"?'),
        ("- §{trigger: T, flow: child.yaml, document: 1}", 'needs the input "code"'),
        ("- log: A\n  message: |\n    inputs.sise\n\n      é {{inputs.§sise}}", '"sise"'),
        ("- log: A\n  message: |\n    a\n      {{inputs.size.§trm()}}", 'no function "trm"'),
        ("- {assert: A, that: inputs.size §= 1}", "Write ==."),
        ("- assert: A\n  that: >-\n    1 <\n    2 && §x", '"x"'),
        ('- assert: A\n  that: "\\"a\\" == §x"', '"x"'),
        ("- soap: A\n  text: |\n    <a>\n      §<b>{{inputs.size}}</c>\n    </a>", "not well-formed XML"),
        ("- {soap: A, text: §<wd:a/>}", "prefix wd"),
        ("""- {http: A, text: '§{"a": {{inputs.size}},}'}""", "not well-formed JSON"),
        (f"{LOOP}fold: {{header: §<a>, footer: </b>}}", "this fold is not well-formed XML"),
        (
            '- {template: T, text: <a xmlns:hr="urn:hr"/>}\n'
            '- assert: A\n  that: data.T.message.stringAtXPath("/a/§hrr:b")',
            'prefix "hrr"',
        ),
    ],
)
def test_a_wrong_reference_is_named_at_its_line_and_column(mistakes, steps, words):
    only_mistake_is_at_the_mark(mistakes, PARENT + steps, words)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("steps:\n- §htpp: Get\n- {assert: A, that: data.Get.status}", 'Did you mean "http"?'),
        ("steps:\n- {values: V, §sett: {a: 1}}\n- {assert: A, that: data.V.a}", 'Did you mean "set"?'),
        ("steps:\n- {http: G, §pagin: link}\n- {loop: L, items: data.G.iterator}", '"paging"'),
        ("§input: {a: text}\nsteps: [{assert: A, that: inputs.a}]", '"inputs"'),
        ("inputs: §[a]\nsteps: [{assert: A, that: inputs.a}]", "expected a mapping"),
        (f"steps:\n{LOOP}§step: [http: G]\n  result: data.G.status", '"steps"'),
        ("steps:\n- {http: §a b}\n- {assert: A, that: data.ab.status}", "cannot be a name"),
        (f"steps:\n{LOOP}aggregate: {{§n: }}", "give one of"),
        ("steps: [{call: C, flow: flow.yaml, inputs: §[{}]}]", "expected a mapping"),
        ("steps:\n- §log:\n  message: a", "name"),
        ("steps:\n§\t- log: A", "Indent with spaces"),
    ],
)
def test_one_slip_gives_one_message(mistakes, text, words):
    only_mistake_is_at_the_mark(mistakes, text, words)


def test_places_hold_in_a_template_file_saved_on_windows(mistakes, write):
    write("item.xml", "\ufeff<a>\r\n  <b>{{item.x}} {{itme.y}}</b>\r\n</a>\r\n".encode())
    flow = f"\ufeffsteps:\n{LOOP}fold: {{file: item.xml}}\n  size: 1 + x\n".replace("\n", "\r\n")
    assert sorted(message.partition(": ")[0] for message in mistakes(flow.encode())) == [
        "flow.yaml:5:13",
        "item.xml:2:19",
    ]


def test_a_child_is_checked_with_what_its_parent_gives_it(mistakes):
    assert mistakes(CHILD) == []
    found = mistakes(
        "connections: {crm: 'http://127.0.0.1:1'}\nsteps: [{call: C, flow: child.yaml, inputs: {code: 1}}]"
    )
    assert [re.findall(r'^child.yaml:2:\d+: .*?there is no (.*?")[. ]', message) for message in found] == [
        ['connection "hr"'],
        ['"document"'],
    ]


def test_all_that_can_be_seen_is_let_through(mistakes):
    flow = """
- {trigger: T, flow: child.yaml, document: 1, inputs: {code: 1},
   on_error: {steps: [{log: E, message: "{{error}}"}]}}
- {values: V, set: {a: data.T.id + data.T.isSuccess, b: data.V.a + inputs.absent.orElse(1)}}
- {group: G, steps: [{http: Get, on_error: continue}]}
- {template: Part, format: xml, text: "<x:a/>{{#each data.V.b}}<b>{{this}}</b>{{/each}}"}
- {soap: Whole, text: "{{data.Part.message}}", lookup: {url: "/{{key}}", found: reply.id == key}}
- {http: Cents, text: '{"amount": -{{inputs.size}}.00}'}
- {while: W, max_passes: 2, condition: data.W.n < 2, aggregate: {n: {reduce: accumulator + 1, initial: 0}}}
- {parallel: P, branches: [{name: a, steps: [http: A]}, {name: b, steps: [http: B]}], result: data.B.status}
- loop: Outer
  items: data.G.response
  steps:
    - batch_loop: L
      items: item.lines
      filter: data.L.item.x == data.Outer.itemNumber
      group_by: {value: item.d, name: dept}
      fold: {header: '{"of": "{{batch.dept}}",', item: '"{{item.k}}": {{item.v}}', footer: "}"}
      on_pass_error: continue
      steps: [{http: Put, body: batch.asJSON, results: {items: $, accepted: reply.ok, index: item.at}}]
      result: data.L.dept + data.L.isSuccess + data.Put.accepted + data.G.isSuccess
"""
    assert mistakes(PARENT + flow) == []


def test_a_flow_built_in_python_can_be_checked():
    flow = o.Flow("f", steps=[o.Assert("A", that="inputs.a"), o.Assert("B", that=lambda inputs: inputs)])
    with pytest.raises(o.FlowError, match=r'^step "A", "that": there is no input "a"'):
        check_flow(flow)


SLIPS = [
    "",
    "[]",
    "{}",
    "[~]",
    "{a: ~}",
    "[[1]]",
    "{file: []}",
    "{a: {b: c}}",
    "[{}]",
    "0",
    "x y",
    "'{{'",
    "*a",
    "\t",
]


def mangled(text, chance):
    lines = text.split("\n")
    for _ in range(chance.randint(1, 2)):
        line = lines[at := chance.randrange(len(lines))]
        colons = [found.end() for found in re.finditer(r":( |$)", line)] or [0]
        cut = chance.choice(colons)
        rest = re.sub(r"^[^,{}\[\]]*", "", line[cut:]) if "{" in line[:cut] else ""
        slip = f"{line[:cut]} {chance.choice(SLIPS)}{rest}"
        lines[at] = chance.choice([slip, slip, slip, "", line[: max(cut - 3, 0)] + line[max(cut - 2, 0) :]])
    return "\n".join(lines)


def test_no_mangled_sample_gives_anything_but_placed_messages(samples, tmp_path):
    chance = random.Random(1)
    folder = shutil.copytree(samples, tmp_path / "samples")
    for path in sorted(folder.rglob("*.yaml")):
        text = path.read_text()
        for _ in range(15):
            path.write_text(mangled(text, chance))
            try:
                read_suites([path]) if ".test." in path.name else o.load(path)
            except o.FlowError as error:
                assert all(str(folder) in problem.message for problem in error.problems), path.read_text()  # noqa: PT017
        path.write_text(text)
