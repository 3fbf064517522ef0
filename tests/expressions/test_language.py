import pickle
from datetime import date
from decimal import Decimal

import cloudpickle
import pytest

from orchestrate.data import Document, Row
from orchestrate.errors import EvaluationError, FlowError, MissingValue, Place, StepError
from orchestrate.expressions import Expression, Scope

ROW = Row(["Last Name", "Amount", "Tax", "length", "Email"], ["Lovelace", "200.00", "5", "12", ""])


def value_of(source, **names):
    return Expression(source).evaluate(Scope({"item": ROW} | names))


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("1 + 2 * 3 - -4 % 3", 8),
        ("10 - 3 - 2", 5),
        ("0.1 + 0.2 == 0.3", True),
        ("true || false && false", True),
        ("!(1 < 2) == false", True),
        ('if (1 > 2) "a" else if (2 >= 2) "b" else "c"', "b"),
        ("if (true) 1 else 1 / 0", 1),
        ("false && item.Nothing == 1", False),
        (r'"a\"b\n\u00e9\ud83d\ude00"', 'a"b\né😀'),
        (r'"""say "hi" \n""""', r'say "hi" \n"'),
        ('s"${"{"}${1 + 1} and $${x} ${s"${"in"}"}"', "{2 and ${x} in"),
        ('s"""${"/a"}"${2}"""', '/a"2'),
        ("'it\\'s' + emptyString", "it's"),
        ("[1, 'b'][1]", "b"),
        ("null == null", True),
        ('item["Last Name"].length', 8),
        ("item.length", "12"),
        ("item.Amount == 200", True),
        ("item.Tax < 10", True),
        ("item.Tax < '10'", False),
        ("item.Amount * 2 + item.Tax", Decimal("405.00")),
        ("item.Amount + '' + item.Tax", "200.005"),
        ("item.Email.orElse('none')", ""),
        ("item.Phone.trim().orElse('none')", "none"),
        ("item.Phone.isMissing()", True),
        ("99999999999999999999999999999999.99 * 3 + 0.01", Decimal("299999999999999999999999999999999.98")),
        ("1 / 3", Decimal("0." + "3" * 34)),
    ],
)
def test_an_expression_has_its_value(source, expected):
    assert value_of(source) == expected


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("item.Amount + item.Tax", r"a.toNumber\(\) \+ b.toNumber\(\)"),
        ("item.size", 'no field "size"'),
        ("item.Amonut", 'Did you mean "Amount"'),
        ("item['Last Name'] > 3", '"Lovelace" is not a plain number'),
        ("item['Last Name'].toNumber().orElse(0)", "not a plain number"),
        ("Amount > 1", "item.Amount"),
        ("1 / 0", "divide by zero"),
        ("math.power(7, 5000)", "limit of 1,000 digits"),
        ("true && 'yes'", "must be true or false"),
        ("true == 1", "cannot compare"),
        ("date.now == datetime.now", "make them alike"),
        ("true.trim()", "is for String"),
    ],
)
def test_a_doubtful_value_is_an_error_and_never_a_guess(source, words):
    with pytest.raises(EvaluationError, match=words):
        value_of(source)


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("item.Status = 'x'", r"flow.yaml:3:9: .*Write ==.*column 13"),
        ("a and b", "Write &&"),
        ("{{item.a}}", "without {{ }}"),
        ("item.Name.uppercase()", 'Did you mean "upperCase"'),
        ("lp.stringParm('x')", 'Did you mean "lp.stringParam"'),
        ("item.Name.substring()", r"does not take 0 arguments. Write String.substring\(start"),
        ("x.pgpEncrypt(1, 2)", "not supported"),
        ("item.stringAtXPath('/a[')", "not a valid XPath"),
        ("item.iterator('$.[')", "not a valid JSONPath"),
        ('"open', "no closing"),
        ("", "expected a value"),
        ("__import__('os')", "no function"),
        ("(" * 5000 + "1" + ")" * 5000, "limit of 100 levels"),
        ("[x.get(" * 5000, "limit of 100 levels"),
        ('s"${' * 5000, "limit of 100 levels"),
        ("!" * 5000 + "true", "limit of 100 levels"),
        ("item" + ".a" * 5000, "limit of 100 levels"),
        ("1" + " + 1" * 5000, "limit of 100 levels"),
    ],
    ids=lambda text: text[:24],
)
def test_a_mistake_is_found_when_the_expression_is_parsed(source, words):
    with pytest.raises(FlowError, match=words):
        Expression(source, Place("flow.yaml", 3, 9))


@pytest.mark.parametrize(
    "item", [{"id": 1}, Document('{"id": 1}', "json"), Document("<a><id>1</id></a>", "xml")], ids=repr
)
@pytest.mark.parametrize("name", ["size", "keys", "contentType", "lineCount", "isEmpty"])
def test_a_missing_field_never_falls_through_to_a_function(item, name):
    with pytest.raises(MissingValue, match=name):
        value_of(f"item.{name}", item=item)


def test_a_missing_input_never_falls_through_to_a_function():
    with pytest.raises(MissingValue, match='Did you mean "sizes"'):
        value_of("inputs.size", inputs={"sizes": 3})


def test_a_batch_has_no_size_that_could_be_taken_for_its_count():
    class Batch:
        document = Document("two\nlines", "text")

        def field(self, name):
            raise MissingValue(f"a batch has no {name}")

    assert value_of("batch.lineCount()", batch=Batch()) == 2
    with pytest.raises(MissingValue, match="a batch has no size"):
        value_of("batch.size", batch=Batch())


def test_an_attribute_of_an_xml_leaf_is_a_field():
    assert value_of("item.ID.type", item=Document('<a><ID type="WID">1</ID></a>', "xml")) == "WID"


@pytest.mark.parametrize("source", ["item.__class__", "item._secret", "item['_secret']", "item.method"])
def test_private_attributes_and_methods_are_out_of_reach(source):
    class Worker:
        _secret = "hidden"

        def method(self):
            return "called"

    with pytest.raises(MissingValue):
        value_of(source, item=Worker())


def test_objects_and_mappings_answer_with_or_without_parentheses():
    class Failure:
        def field(self, name):
            return {"message": "boom", "count": 3}[name]

    for error in (Failure(), {"message": "boom"}):
        assert value_of("error.message + '/' + error.message()", error=error) == "boom/boom"
    assert value_of("batch.count() + batch.count", batch=Failure()) == 6


def test_what_a_step_raises_passes_through_a_default():
    class Failed(dict):
        def __getitem__(self, name):
            raise StepError("the step failed")

    for source in ("data.Send.handle.orElse('')", lambda data: data["Send"]["handle"]):
        with pytest.raises(StepError):
            value_of(source, data={"Send": Failed()})


def test_an_expression_tells_what_it_reads_and_calls():
    expression = Expression('data("Send", "handle").trim + lp.referenceData("Company", batch.total)')

    assert expression.usage.paths.keys() == {("data", "Send", "handle", "trim"), ("batch", "total")}
    assert [call.name for call in expression.usage.calls] == ["lp.referenceData"]
    assert not expression.usage.is_constant
    assert Expression("1 + 2").usage.is_constant
    assert not Expression("date.now").usage.is_constant


def test_additions_are_told_apart_from_workdays_own_language():
    theirs = 'if (data.Loop.item.summary == emptyString) date.now.format("MM") else data.A.b.asXML.toString'

    assert Expression(theirs).additions == []
    assert Expression("[item.Email.orElse(null), data.L.item['a']]").additions == [
        "indexing",
        "list literals",
        "null",
        "single quotes",
        "the field Email",
        "the field a",
        "the function orElse",
        'the name "item"',
    ]


def test_a_python_function_gets_its_arguments_by_name():
    scope = Scope({"item": ROW, "inputs": {"rate": 2}})

    assert Expression(lambda inputs, item: item.Tax * inputs["rate"]).evaluate(scope) == "55"
    assert Expression(lambda worker: float(worker.Tax) / 50).evaluate(scope) == Decimal("0.1")
    with pytest.raises(EvaluationError, match="ZeroDivisionError"):
        Expression(lambda: 1 / 0).evaluate(scope)
    with pytest.raises(EvaluationError, match='parameter "reply"'):
        Expression(lambda reply: reply).evaluate(scope)


def test_a_condition_must_be_a_boolean():
    with pytest.raises(EvaluationError, match="true or false, not text"):
        Expression("item.Tax").holds(Scope({"item": ROW}))


def test_expressions_and_scopes_travel_by_pickle():
    expressions = [Expression("item.Tax.toNumber()"), Expression(lambda item: 5), Expression.constant("a b")]
    copies, scope = pickle.loads(cloudpickle.dumps((expressions, Scope({"item": ROW}))))

    assert [copy.evaluate(scope) for copy in copies] == [5, 5, "a b"]
    assert Expression.constant(date(2024, 1, 1)).usage.is_constant
