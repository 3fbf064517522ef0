"""orchestrate schema"""

import json

import click


@click.command("schema", short_help="Print the JSON Schema of flow files.")
@click.option("--tests", is_flag=True, help="That of test files instead.")
def schema(tests: bool) -> None:
    """Print the JSON Schema of flow files, with which an editor completes and checks them.

    \b
    Example:
      orchestrate schema > flow.schema.json
    """
    from orchestrate.flows.schema import json_schema
    from orchestrate.testing.suite import Suite

    click.echo(json.dumps(json_schema(Suite) if tests else json_schema(), indent=2))
