flow: flow.yaml
tests:
  - name: the summary holds three batches with all nine employees
    expect:
      documents:
        output.xml: |
          <BatchSummary>
            <Batch><Worker>Asha</Worker><Worker>Bruno</Worker><Worker>Carla</Worker><Worker>Deniz</Worker></Batch>
            <Batch><Worker>Eli</Worker><Worker>Femi</Worker><Worker>Greta</Worker><Worker>Hiro</Worker></Batch>
            <Batch><Worker>Ida</Worker></Batch>
          </BatchSummary>
