"""What only a whole run shows of keys, locales and names."""


def test_a_sum_reads_amounts_by_the_locale(cli, write):
    source = write("a.csv", "Nr;Betrag\n1;1.234,56\n2;0,44\n")
    done = cli("batch", source, "--locale", "de_DE.UTF-8", "--sum", "item.Betrag", "--json")
    assert done.loop["sum"] == "1235.00"


def test_the_key_of_one_rule_passes_to_a_text_input_and_stays_a_list_in_json(cli, write):
    write(
        "child.yaml",
        "name: child\ninputs: {team: text}\nsteps: [{assert: Same, that: 'inputs.team == \"ab\"'}]",
    )
    flow = """
        name: parent
        steps:
          - batch_loop: Load
            items: '["ab"]'
            group_by: item
            steps:
              - {trigger: Bare, flow: child.yaml, inputs: {team: batch.key}}
              - {trigger: First, flow: child.yaml, inputs: {team: "data.Load.batch.key[0]"}}
    """
    done = cli("run", write("flow.yaml", flow), "--json")
    assert (done.json["errors"], done.loop["batches"][0]["key"]) == ([], ["ab"])


def test_the_records_of_a_list_go_by_the_name_of_their_loop(cli, write):
    flow = """
        name: sums
        steps:
          - {batch_loop: Amounts, items: '["x"]', sum: item, steps: []}
    """
    [error] = cli("run", write("flow.yaml", flow), "--json").json["errors"]
    assert "Amounts, record 1: " in error["message"]
