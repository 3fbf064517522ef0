flow: flow.yaml
tests:
  - name: scattered employees are totalled by office
    expect:
      documents:
        output.xml: |
          <Awards>
            <Office name="Lisbon" people="3">684.10</Office>
            <Office name="Nairobi" people="2">131.05</Office>
            <Office name="Oslo" people="3">885.50</Office>
            <Office name="Quito" people="1">205.35</Office>
          </Awards>
